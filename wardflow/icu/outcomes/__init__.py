"""What an ICU model predicts, and its labels."""
