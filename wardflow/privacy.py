"""What may be shown about a group of patients."""

MIN_PATIENTS = 11


def shown(count: int) -> int | None:
    """A count of patients, or None when it is small enough to point at somebody."""
    return None if 0 < count < MIN_PATIENTS else int(count)
