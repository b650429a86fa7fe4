"""What users do with a model: fit it, load it, score and explain with it."""
