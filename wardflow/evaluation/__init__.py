"""Metrics, intervals, calibration and subgroups, shared by all branches."""
