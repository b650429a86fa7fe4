"""What the ICU stages say of their work, in their summary.json."""

from typing import Any

IcuResults = dict[str, Any]
