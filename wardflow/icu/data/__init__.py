"""Validating stored ICU data, and making the models' inputs from them."""
