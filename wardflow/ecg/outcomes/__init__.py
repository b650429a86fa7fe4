"""What an ECG model predicts, and its labels."""
