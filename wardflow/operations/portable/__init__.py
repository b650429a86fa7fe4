"""A version as one file, which works with no workspace."""
