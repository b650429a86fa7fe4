"""Reading ICU exports into their stored form."""
