"""What release 0.1.0 stored, and what this one adds to it, are as their types say."""

import tarfile

from pydantic import TypeAdapter

from tests.support import REPOSITORY
from wardflow.core.results import SharedResults
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.lineage import Lineage, show
from wardflow.operations.backup import restore
from wardflow.registry.entries import Entry
from wardflow.registry.logged_batch import BatchEntry
from wardflow.registry.prediction_log import PredictionLog
from wardflow.registry.record import VersionRecord
from wardflow.registry.registry import Registry


def assert_typed(place):
    registry, log = Registry.open(place), PredictionLog(place)
    versions = list(registry.versions.values())
    for kind, records, extra in [
        (Entry, registry.history, "forbid"),
        (BatchEntry, [log.entry(name) for name in log.names()], "forbid"),
        (VersionRecord, [version.record() for version in versions], "forbid"),
        (Lineage, [show(registry, version.name) for version in versions], "forbid"),
        (SharedResults, [version.results() for version in versions], "ignore"),
    ]:
        assert TypeAdapter(list[kind]).validate_python(records, strict=True, extra=extra)


def test_the_records_of_release_0_1_0(tmp_path):
    with tarfile.open(REPOSITORY / "tests/stored/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert_typed(restore(str(tmp_path / "remote"), tmp_path / "study"))


def test_the_records_of_this_release(audited):
    assert_typed(Workspace.open(audited))
