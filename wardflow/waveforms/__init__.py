"""Signal files, for the `ecg` and `rhythm` branches."""
