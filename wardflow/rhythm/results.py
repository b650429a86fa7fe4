"""What the rhythm stages say of their work, in their summary.json."""

from typing import Any

RhythmResults = dict[str, Any]
