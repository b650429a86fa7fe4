"""Scoring, explaining and monitoring new data with a registered ECG model."""
