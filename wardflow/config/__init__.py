"""The typed, frozen form of params.yaml."""
