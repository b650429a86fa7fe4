"""Holding ECGs that are scored against what an ECG is, and against those that a version learnt from."""
