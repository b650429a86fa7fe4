"""Why a table cannot be read."""

from wardflow.core.errors import DataRefused

RAGGED_ROW = "a row has more or fewer cells than the header"


class UnreadableTable(DataRefused):
    """The file is not the table that was asked for. The message quotes none of it."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason} ({detail})" if detail else reason)
        self.reason = reason  # the same for every file with this fault, so that they can be counted


class WrongEncoding(UnreadableTable):
    """The file's bytes are not text in the source's encoding."""
