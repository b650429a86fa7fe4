"""Readers of the files that ECG machines and archives export."""
