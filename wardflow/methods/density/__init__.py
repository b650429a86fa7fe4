"""Decisions from class densities, and what mean shift and EM find without labels."""
