"""What a rhythm model predicts, and its labels."""
