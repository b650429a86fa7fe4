"""A folder for a committee: the evidence on one version, with no patient data and no weights."""

import json
import shutil
from pathlib import Path
from typing import TypedDict

from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import hash_tree, write_json, write_text
from wardflow.operations.audit.lineage import show
from wardflow.operations.audit.standards import bill_of_materials, provenance
from wardflow.registry.history import HEAD, HISTORY, history_texts, read_history
from wardflow.registry.record import VersionRecord
from wardflow.registry.registry import Registry
from wardflow.registry.version import RECORD, differences

SUMS = "SHA256SUMS"
_COPIED = (RECORD, "report.html", "report.json")
_REMADE = "REPORTS-REMADE.txt"
_WHY_REMADE = """\
This version stored exact counts, which can single a patient out. So report.html and report.json were made again,
rounded, for this pack. SHA256SUMS covers them. The hashes in version.json are those of the stored reports.
"""


class ExportedPack(TypedDict):
    model: str
    pack: str
    card: str


def export_pack(registry: Registry, model: str, folder: Path) -> ExportedPack:
    """Write a version's pack into a new or empty folder."""
    from wardflow.operations.pages.card import owners_statements, render_card
    from wardflow.operations.pages.standing import standing
    from wardflow.operations.pages.version import Subject, render_report

    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise ConfigError(f"{folder} is not empty. Export into a new folder.")
    shown = show(registry, model)
    version = registry.versions[shown["model"]]
    record, results = version.record(), version.results()
    statements = owners_statements(registry.workspace, version.model)
    texts = {
        "model-card.html": render_card(shown, Subject.of(version), standing(registry, version), statements),
        "lineage.prov.json": json.dumps(provenance(shown), indent=1),
        "bom.cdx.json": json.dumps(bill_of_materials(shown, record["environment"]), indent=1),
        **history_texts(registry.history),
    }
    for name, text in texts.items():
        write_text(folder / name, text)
    for name in _COPIED if record.get("rounded") else [RECORD]:
        shutil.copyfile(version.folder / name, folder / name)
    if not record.get("rounded"):
        write_text(
            folder / "report.html",
            render_report([Subject.of(version)]),
        )
        write_json(folder / "report.json", results)
        write_text(folder / _REMADE, _WHY_REMADE)
    write_text(folder / SUMS, _sums(hash_tree(folder)))
    return {"model": version.name, "pack": str(folder), "card": str(folder / "model-card.html")}


def pack_faults(folder: Path) -> list[str]:
    """Check the files against their list, the reports against the record, and the record against the history."""
    found = hash_tree(folder)
    if found.pop(SUMS, None) is None:
        raise ConfigError(f"{folder} is not an audit pack: it has no {SUMS}.")
    text = (folder / SUMS).read_bytes().decode(errors="replace")
    listed = {name: value for value, _, name in (line.partition("  ") for line in text.splitlines())}
    if faults := differences(folder.name, listed, found):
        return faults
    if text != _sums(found) or not {HISTORY, HEAD, *_COPIED} <= found.keys():
        return [f"{folder.name}/{SUMS} was changed"]
    try:
        registered = [entry["sha256"] for entry in read_history(folder) if entry["event"] == "registered"]
    except VerificationFailed as error:
        return [str(error).replace("registry/", f"{folder.name}/")]
    if found[RECORD] not in registered:
        return [f"{folder.name}/{RECORD} is not one that the history registered"]
    record: VersionRecord = json.loads((folder / RECORD).read_bytes())
    if _REMADE in found and not record.get("rounded"):
        return []
    recorded = record["files"]
    return [f"{folder.name}/{name} was changed" for name in _COPIED[1:] if recorded[name] != found[name]]


def _sums(hashes: dict[str, str]) -> str:
    """The form that `sha256sum --check` reads."""
    return "".join(f"{value}  {name}\n" for name, value in hashes.items())
