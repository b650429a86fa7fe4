"""Progress lines. Library code emits them, and whoever runs it decides where they go."""

import logging

LOGGER = logging.getLogger("wardflow.progress")


def progress(text: str) -> None:
    """Say how far long work has come. The line may reach the console: counts and metrics only."""
    LOGGER.info(text)


def show_progress() -> None:
    """Send the lines to standard error."""
    LOGGER.handlers = [logging.StreamHandler()]
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False
