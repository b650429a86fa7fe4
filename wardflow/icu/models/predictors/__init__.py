"""The predictors that compete to be the ICU model: a file for each, and the table that lists them."""
