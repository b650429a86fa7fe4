"""Validating stored rhythm data, and making the models' inputs from them."""
