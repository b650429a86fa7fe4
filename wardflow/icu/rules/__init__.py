"""Outcomes that are defined by a stay's own values."""
