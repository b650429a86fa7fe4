"""Reading ECG archives into their stored form."""
