"""Logged batches in one file, in which what they share is stored once.

An archive is an ordinary .tar.zst of the batches' folders, byte for byte. Two frames that zstd skips surround it:
an index before, and the SHA-256 of all the rest after. An hour's export mostly repeats that of the hour before, and
zstd finds those repeats, as long as the tables inside are not compressed themselves.
"""

import hashlib
import json
import re
import struct
import tarfile
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import groupby
from pathlib import Path

import zstandard

from wardflow.core.errors import VerificationFailed
from wardflow.core.files import FORMAT_VERSION, require_format
from wardflow.registry.logged_batch import BATCH_NAME, Batch, Link, number_of

ARCHIVE_NAME = re.compile(r"\d{9}\.tar\.zst")
# An archived batch is held in memory, and must fit the window in which zstd looks for repeats.
MOST_BYTES, MOST_CELLS = 4 * 2**20, 8_000_000
_WINDOW_BITS = 26
_FRAME = struct.Struct("<II")
_SKIPPED = 0x184D2A50
_SEAL_BYTES = _FRAME.size + hashlib.sha256().digest_size


def archive_name(number: int) -> str:
    """An archive is named for the number of its first batch."""
    return f"{number:09}.tar.zst"


def fits_archive(folder: Path) -> bool:
    import pyarrow.parquet as pq

    files = [path for path in folder.rglob("*") if path.is_file()]
    tables = (pq.read_metadata(path) for path in files if path.suffix == ".parquet")
    return (
        sum(path.stat().st_size for path in files) <= MOST_BYTES
        and sum(table.num_rows * table.num_columns for table in tables) <= MOST_CELLS
    )


def plain_content(folder: Path) -> dict[str, bytes]:
    """The folder's files by name, with its tables written out so that equal values are equal bytes."""
    import pyarrow.parquet as pq

    def plain(path: Path) -> bytes:
        if path.suffix != ".parquet":
            return path.read_bytes()
        with pq.ParquetFile(path, pre_buffer=False) as file:
            table, out = file.read(use_threads=False), BytesIO()
        pq.write_table(table, out, compression="none", use_dictionary=False, write_statistics=False)
        return out.getvalue()

    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): plain(path) for path in files}


def write_archive(path: Path, batches: Iterable[Batch], *, is_pack: bool) -> None:
    """Write batches that have `content`. In a pack, zstd looks for repeats from one batch to the next."""
    far = zstandard.ZstdCompressionParameters.from_level(3, window_log=_WINDOW_BITS, enable_ldm=True)
    compressor = zstandard.ZstdCompressor(compression_params=far) if is_pack else zstandard.ZstdCompressor(1)
    body, links = BytesIO(), []
    with compressor.stream_writer(body, closefd=False) as stream, tarfile.open(None, "w|", stream) as tar:
        for batch in batches:
            assert batch.content is not None
            links.append(batch.link)
            for name, data in batch.content.items():
                member = tarfile.TarInfo(f"{batch.name}/{name}")
                member.size, member.mode = len(data), 0o600
                tar.addfile(member, BytesIO(data))
    index = json.dumps({"format_version": FORMAT_VERSION, "batches": links}).encode()
    sealed = _frame(index) + body.getvalue()
    path.write_bytes(sealed + _seal(sealed))


def read_links(path: Path) -> list[Link]:
    """An archive's index, which is quick to read. Only `read_archive` checks it against the rest."""
    try:
        with path.open("rb") as file:
            kind, size = _FRAME.unpack(file.read(_FRAME.size))
            index = json.loads(file.read(min(size, MOST_BYTES)))
        links: list[Link] = index["batches"]
        version = int(index["format_version"])
        is_whole = all(
            one.keys() == Link.__required_keys__ and BATCH_NAME.fullmatch(one["name"]) for one in links
        )
        if not (is_whole and kind == _SKIPPED and path.name == archive_name(number_of(links[0]["name"]))):
            raise ValueError
    except (OSError, struct.error, ValueError, LookupError, TypeError, AttributeError):
        raise _changed(path) from None
    if version > FORMAT_VERSION:
        _sealed_bytes(path)  # A damaged digit is not a newer release.
        require_format(version, path.name)
    return links


def read_archive(path: Path) -> Iterator[Batch]:
    """An archive's batches, oldest first. Raises VerificationFailed if any byte of it was changed."""
    links, sealed = read_links(path), _sealed_bytes(path)
    body = sealed[_FRAME.size + _FRAME.unpack_from(sealed)[1] :]
    try:
        with (
            zstandard.ZstdDecompressor().stream_reader(body) as stream,
            tarfile.open(None, "r|", stream) as tar,
        ):
            folders = groupby(tar, lambda member: member.name.partition("/")[0])
            for link, (name, members) in zip(links, folders, strict=True):
                batch = Batch(name, path, dict(_file(tar, member) for member in members))
                if batch.link != link:
                    raise ValueError
                yield batch
    except (zstandard.ZstdError, tarfile.TarError, ValueError):
        raise _changed(path) from None


def _file(tar: tarfile.TarFile, member: tarfile.TarInfo) -> tuple[str, bytes]:
    parts = member.name.split("/")[1:]
    if not (member.isfile() and parts and {"", ".."}.isdisjoint(parts) and (file := tar.extractfile(member))):
        raise ValueError
    return "/".join(parts), file.read()


def _sealed_bytes(path: Path) -> bytes:
    data = path.read_bytes()
    if _seal(sealed := data[:-_SEAL_BYTES]) != data[-_SEAL_BYTES:]:
        raise _changed(path)
    return sealed


def _seal(data: bytes) -> bytes:
    return _frame(hashlib.sha256(data).digest())


def _frame(data: bytes) -> bytes:
    return _FRAME.pack(_SKIPPED, len(data)) + data


def _changed(path: Path) -> VerificationFailed:
    return VerificationFailed(f"data/predictions/{path.parent.name}/{path.name} was changed")
