"""Methods: arrays in, arrays out. NaN means missing."""
