"""Where a run of stays or records is cut into shards."""

import hashlib
import math
from collections.abc import Iterator, Sequence

MEAN_MEMBERS = 1024
MAX_MEMBERS = 2048


def shard_name(key: str) -> str:
    """The name of the shard that opens with this key."""
    return hashlib.sha256(key.encode()).hexdigest()[:16]


def cut(
    keys: Sequence[str], sizes: Sequence[int] = (), max_size: float = math.inf, *, mean: int | None = None
) -> Iterator[slice]:
    """Slice keys into shards: before each key whose hash says so, and wherever a shard would grow too large.

    The cuts depend on the keys, not on their positions, so a new member changes the shard that it falls in and
    leaves the others byte for byte as they were.
    """
    first = filled = 0
    for position, (key, size) in enumerate(zip(keys, sizes or [0] * len(keys), strict=True)):
        is_full = position - first >= MAX_MEMBERS or filled + size > max_size
        if position > first and (is_full or int(shard_name(key), 16) % (mean or MEAN_MEMBERS) == 0):
            yield slice(first, position)
            first, filled = position, 0
        filled += size
    if keys:
        yield slice(first, len(keys))
