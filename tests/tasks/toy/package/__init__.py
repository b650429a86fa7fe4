"""A fourth branch."""
