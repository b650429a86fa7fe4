"""Where a run of stays is cut into shards."""

import hashlib
from collections.abc import Iterator, Sequence

MEAN_STAYS = 1024
MAX_STAYS = 2048


def shard_name(key: str) -> str:
    """The name of the shard that opens with this key."""
    return hashlib.sha256(key.encode()).hexdigest()[:16]


class Cutter:
    """Cuts a stream of keys before each one whose hash says so, and wherever a shard would grow too large.

    The cuts depend on the keys, not on their positions, so a new stay changes the shard that it falls in and
    leaves the others byte for byte as they were.
    """

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._stays = 0
        self._size = 0

    def opens_shard(self, key: str, size: int) -> bool:
        """Take the next stay, and say whether a cut comes before it. None comes before the first."""
        is_full = self._stays >= MAX_STAYS or self._size + size > self._max_size
        cuts = self._stays > 0 and (is_full or int(shard_name(key), 16) % MEAN_STAYS == 0)
        if cuts:
            self._stays = self._size = 0
        self._stays += 1
        self._size += size
        return cuts


def cut(keys: Sequence[str], sizes: Sequence[int], max_size: int) -> Iterator[slice]:
    """The shards of these keys, as slices."""
    cutter, first = Cutter(max_size), 0
    for position, (key, size) in enumerate(zip(keys, sizes, strict=True)):
        if cutter.opens_shard(key, size):
            yield slice(first, position)
            first = position
    if keys:
        yield slice(first, len(keys))
