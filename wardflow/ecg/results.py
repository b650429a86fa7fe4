"""What the ECG stages say of their work, in their summary.json."""

from typing import Any

EcgResults = dict[str, Any]
