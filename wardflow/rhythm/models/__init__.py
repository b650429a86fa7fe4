"""The shockable-rhythm detector: training, evaluation and scoring."""
