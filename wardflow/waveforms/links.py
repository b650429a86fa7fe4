"""Passing large files from the store to a stage's output without copying them."""

import os
import shutil
from pathlib import Path


def link_or_copy(existing: Path, new: Path) -> None:
    """A second name for a file that is never rewritten, or a copy where the file system has no links."""
    try:
        os.link(existing, new)
    except OSError:
        shutil.copyfile(existing, new)
