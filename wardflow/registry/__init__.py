"""Immutable model versions and their history."""
