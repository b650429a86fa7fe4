"""ICU data: readers, the clinical contract, masks, features and labels."""
