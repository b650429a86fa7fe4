"""Reading a hospital's own export by its mapping. The named formats are presets of the same mechanism."""
