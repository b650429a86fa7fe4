"""The one boundary between the stages' exact summaries, which are private, and what a version says in public."""
