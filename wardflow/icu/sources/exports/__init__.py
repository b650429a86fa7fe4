"""Reading a hospital's own export by its mapping. Standard formats are presets of the same mechanism."""
