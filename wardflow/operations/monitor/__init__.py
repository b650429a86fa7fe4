"""Compares new data with a model's training data, and says what changed."""
