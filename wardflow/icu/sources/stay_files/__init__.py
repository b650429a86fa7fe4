"""Reading the formats that have a file for each stay."""
