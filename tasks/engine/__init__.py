"""Running stages: DVC's driver, stamps, fingerprints and processes."""
