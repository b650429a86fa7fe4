"""ICU stays joined to the methods: training, scoring and evaluation."""
