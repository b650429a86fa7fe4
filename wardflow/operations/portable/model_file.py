"""The format of a .wardflow file: a ZIP archive whose last 64 bytes are the SHA-256 of all before them."""

import hashlib
import io
import zipfile
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import hash_tree, read_json, replacing
from wardflow.core.summary import SUMMARY
from wardflow.registry.entries import Registered
from wardflow.registry.registry import version_at
from wardflow.registry.version import RECORD, Version, differences

SUFFIX = ".wardflow"
FACTS, CARD = "export.json", "model-card.html"
_SEAL_BYTES = 64


class ExportFacts(TypedDict):
    """What the workspace knew of the version when it was exported."""

    registered: Registered
    """Its entry in the history, with rounded figures. `sha256` is that of version.json."""
    history_entries: int
    history_head: str
    """The hash of the history's newest entry."""
    status: str
    mapping: dict[str, Any]
    """As `remap` last gave it."""
    source: dict[str, Any]
    """The keys of `source` that describe the exports, without their path."""
    made: dict[str, str]
    """The SHA-256 of each file that was made for the export. version.json has those of the others."""


def is_model_file(name: str | Path) -> bool:
    """No model of a registry has a point in its name."""
    return Path(name).suffix.lower() == SUFFIX


def write_model_file(folder: Path, out: Path) -> None:
    """Equal folders give equal bytes. Nothing is compressed, so the file can be searched as it is."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in hash_tree(folder):
            archive.writestr(zipfile.ZipInfo(name), (folder / name).read_bytes())
        archive.comment = bytes(_SEAL_BYTES)
    body = content.getvalue()[:-_SEAL_BYTES]
    with replacing(out) as draft:
        draft.write_bytes(body + _seal(body))


def unpack(path: Path, folder: Path) -> tuple[Version, ExportFacts]:
    """Lay the file out in an empty folder, as a version's. Raises VerificationFailed if any byte was changed."""
    if path.is_dir():
        raise ConfigError(
            f"{path} is a folder. Give a {SUFFIX} file, or a workspace and the name of a model."
        )
    if not path.is_file():
        raise ConfigError(f"There is no file {path}. `wardflow export` writes one.")
    content = path.read_bytes()
    changed = f"{path.name} is not what `wardflow export` wrote"
    if content[-_SEAL_BYTES:] != _seal(content[:-_SEAL_BYTES]):
        raise VerificationFailed(f"{changed}: it was changed or cut short. Copy or export it again.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > len(content):
                raise ValueError
            archive.extractall(folder)
        facts: ExportFacts = read_json(folder / FACTS)
        version = version_at(folder, facts["registered"])
        faults = _faults(version, facts, path.name)
    except (zipfile.BadZipFile, FileNotFoundError, ValueError, KeyError, TypeError):
        raise VerificationFailed(f"{changed}.") from None
    if faults:
        raise VerificationFailed(f"{changed}: {'; '.join(faults)}.")
    return version, facts


def _faults(version: Version, facts: ExportFacts, title: str) -> list[str]:
    """The files that differ from the version's record. Those that a file leaves out are not missed."""
    found = hash_tree(version.folder)
    del found[FACTS]
    recorded = version.record()["files"]
    # What was registered to score cannot be replaced, or added to.
    scoring = {"model", "probe", *(name.partition("/")[0] for name in recorded if "/" in name)}
    made = {
        name: value
        for name, value in facts["made"].items()
        if name.partition("/")[0] not in scoring or Path(name).name == SUMMARY
    }
    kept = {name: value for name, value in recorded.items() if name in found}
    return differences(title, {**kept, **made, RECORD: version.sha256}, found)


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
