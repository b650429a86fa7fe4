"""Validating stored ECG data, and making the models' inputs from them."""
