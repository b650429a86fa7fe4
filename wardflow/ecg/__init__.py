"""ECG data: readers, the signal contract, masks and labels."""
