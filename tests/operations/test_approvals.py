"""Approvals as evidence: signatures, the list of approvers, the account and the clock."""

import json
import os
import pwd
from datetime import UTC, datetime, timedelta

import pytest

from tests.hospital import APPROVAL
from tests.support import answer, command, set_params, wardflow
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import hash_tree
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.lineage import show
from wardflow.operations.audit.pack import export_pack
from wardflow.operations.audit.review import review
from wardflow.operations.audit.verify import verify, verify_pack
from wardflow.operations.backup import backup, restore
from wardflow.operations.remap import remap
from wardflow.registry.approvers import record_approvers
from wardflow.registry.history import next_entry, write_history
from wardflow.registry.promotion import promote, rollback
from wardflow.registry.registry import Registry, change

OSEI = APPROVAL[1::2]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("osei", "lee", "stranger"):
        command("openssl", "genpkey", "-algorithm", "ed25519", "-out", f"{name}.pem", cwd=folder)
        command("openssl", "pkey", "-in", f"{name}.pem", "-pubout", "-out", f"{name}.pub", cwd=folder)
    return folder


def listing(keys, osei="osei"):
    """One key as its whole file, and one as its line."""
    lee = (keys / "lee.pub").read_text().splitlines()[1]
    return {"approvers": {"Dr Osei": (keys / f"{osei}.pub").read_text(), "Dr Lee": lee}}


@pytest.fixture
def guarded(audited, keys):
    """Has approvers, and another mapping to adopt."""
    set_params(audited, {"icu.promotion": "manual", "icu.source.decimal_mark": "comma", **listing(keys)})
    return Workspace.open(audited)


def history(place):
    return Registry.open(place).history


def chained(entries):
    """As anybody can who may write to the registry."""
    chain = []
    for entry in entries:
        chain.append(next_entry(chain, entry))
    return chain


def test_the_account_is_the_operating_systems(audited):
    answer(audited, "promote", "icu@3", *APPROVAL, "--override", LOGNAME="lee", USER="lee", USERNAME="lee")
    assert history(Workspace.open(audited))[-1]["account"] == pwd.getpwuid(os.getuid()).pw_name


def test_only_an_approvers_own_key_approves_and_rollback_needs_none(guarded, keys):
    acts = {
        "promotion refused": lambda key: promote(guarded, "icu@3", *OSEI, override=True, key_file=key),
        "remap refused": lambda key: remap(guarded, "icu@1", *OSEI, key_file=key),
    }
    for refusal, act in acts.items():
        for key, why in ((None, "no signature"), ("stranger", "not an approver's"), ("lee", "of Dr Lee")):
            with pytest.raises(VerificationFailed, match=why):
                act(key and keys / f"{key}.pem")
            assert history(guarded)[-1]["event"] == refusal
        with pytest.raises(ConfigError, match="private key"):
            act(keys / "osei.pub")
    assert Registry.open(guarded).champion("icu").name == "icu@1"
    assert "signature" not in remap(guarded, "icu@1", *OSEI, record=False)
    for words in (["remap", "icu@1"], ["promote", "icu@3", "--override"]):
        assert answer(guarded.root, *words, *APPROVAL, "--key", keys / "osei.pem")["signature"]
    set_params(guarded.root, {"icu.promotion": "automatic"})
    assert rollback(guarded, "icu", "The night nurse", "Too many alerts")["champion"] == "icu@1"
    found = verify(guarded)
    assert (found.faults, found.warnings, found.checked["signed approvals"]) == ([], [], 2)


def test_a_signature_fits_nothing_else_and_nowhere_else(guarded, keys, tmp_path):
    remap(guarded, "icu@1", *OSEI, key_file=keys / "osei.pem")
    promote(guarded, "icu@3", *OSEI, override=True, key_file=keys / "osei.pem")
    whole = history(guarded)
    assert not review(whole)
    for *before, entry in (whole, whole[:-1]):
        others = {"model": "icu@2", "time": "2099-01-01T00:00:00+00:00", "override": False}
        fields = entry.keys() - {"event", "number", "previous", "hash", "format_version"}
        assert {"by", "reason", "model_sha256"} < fields and fields & {"override", "mapping_sha256"}
        forgeries = [[*before, {**entry, name: others.get(name, "other")}] for name in fields]
        forgeries += [
            [*before, entry, entry],
            [*before[:-1], {**before[-1], "account": "other"}, entry],
            [*before, {name: entry[name] for name in entry.keys() - {"key", "signature"}}],
        ]
        for forged in forgeries:
            assert [len(forged)] in [remark.entries for remark in review(chained(forged)) if remark.is_fault]

    quiet = {"event": "approvers changed", "approvers": {}, "before": {}}
    assert "misstates" in review(chained([*whole, quiet]))[0].text

    # Another implementation accepts it, from the entry and the approver's own file.
    entry = {name: value for name, value in whole[-1].items() if name != "hash"}
    (tmp_path / "signature").write_bytes(bytes.fromhex(entry.pop("signature")))
    (tmp_path / "entry").write_text(json.dumps(entry, sort_keys=True, separators=(",", ":")))
    given = ["-pubin", "-inkey", keys / "osei.pub", "-rawin", "-in", "entry", "-sigfile", "signature"]
    command("openssl", "pkeyutl", "-verify", *given, cwd=tmp_path)

    write_history(guarded.registry, whole[:-1], [{**whole[-1], "reason": "Never said"}])
    export_pack(Registry.open(guarded), "icu@3", tmp_path / "pack")
    (fault,) = verify(guarded).faults
    assert "signature does not match" in fault and verify_pack(tmp_path / "pack").faults == [fault]
    assert fault in (tmp_path / "pack/model-card.html").read_text()


@pytest.mark.parametrize(("key", "warning"), [(None, "emptied"), ("stranger", "no longer listed")])
def test_a_list_that_was_changed_for_one_approval_and_put_back_shows(guarded, keys, tmp_path, key, warning):
    record_approvers(guarded)
    set_params(guarded.root, listing(keys, osei=key) if key else {"approvers": None})
    promote(guarded, "icu@3", *OSEI, override=True, key_file=key and keys / f"{key}.pem")
    set_params(guarded.root, listing(keys))
    named, unrecorded = verify(guarded).warnings
    assert "promotion of icu@3" in named and warning in named and "params.yaml" in unrecorded
    record_approvers(guarded)
    export_pack(Registry.open(guarded), "icu@3", tmp_path / "pack")
    for found in (verify(guarded), verify_pack(tmp_path / "pack")):
        assert (found.faults, found.warnings, len(found.approver_changes)) == ([], [named], 3)
    for words in (["verify"], ["show", "icu@3"]):
        printed = wardflow("-C", guarded.root, "audit", *words).stdout
        assert "removed Dr Osei" in printed and f"WARNING: {named}" in printed


def test_a_run_records_the_list_and_no_stage_depends_on_it(audited, keys):
    def stamps():
        command("python3", "-P", "-m", "wardflow.tasks", "stamp", cwd=audited)
        return hash_tree(audited / "data/stamps")

    set_params(audited, {"icu.promotion": "manual"})
    before = stamps()
    set_params(audited, listing(keys))
    assert stamps() == before
    assert history(Workspace.open(audited))[-1]["approvers"].keys() == {"Dr Osei", "Dr Lee"}


def test_lists_that_could_not_be_enforced_are_refused(guarded, keys):
    public, private = ((keys / f"osei.{half}").read_text() for half in ("pub", "pem"))
    for changes, message in [
        ({"icu.promotion": "automatic"}, "icu.promotion is automatic"),
        ({"approvers": {"A": public, "B": public.splitlines()[1]}}, "two names have one key"),
        ({"approvers": {"A": "osei.pub"}}, "not a file's name"),
        ({"approvers": {"A": private}}, "not an Ed25519 public key"),
    ]:
        set_params(guarded.root, changes)
        with pytest.raises(ConfigError, match=message) as refusal:
            guarded.params()
        assert private.splitlines()[1] not in str(refusal.value)


def test_show_says_when_the_trainer_approved(audited):
    place = Workspace.open(audited)
    promote(place, "icu@3", *OSEI, override=True)
    *before, approval = history(place)
    write_history(place.registry, before, [{**approval, "account": "osei"}])
    for model, is_same in (("icu@1", True), ("icu@3", False)):
        shown = show(Registry.open(place), model)
        assert shown["approved_by_its_trainer"] == ("also approved it" in str(shown["warnings"])) == is_same


@pytest.mark.parametrize(
    ("seconds", "named"),
    [
        ([0, 5, -20, 30], []),
        ([0, -50, -100, 10], [[1, 3]]),
        ([0, 10**9, 10, 20, 30], [[2, 3, 4, 5]]),
        ([0, -3600, 10, -3600], [[1, 2], [3, 4]]),
    ],
)
def test_each_entry_that_is_dated_before_an_earlier_one_is_named(seconds, named):
    times = (datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=value) for value in seconds)
    remarks = review(chained({"event": "looked", "time": time.isoformat()} for time in times))
    assert [remark.entries for remark in remarks] == named


def test_an_approval_before_its_gate_is_named_and_is_backed_up_with_the_list(audited, keys, tmp_path):
    place, time = Workspace.open(audited), "2001-01-01T00:00:00+00:00"
    with change(place) as pending:
        pending.events.append({**pending.registry.history[2], "model": "icu@2", "time": time})
    set_params(audited, {"icu.promotion": "manual", **listing(keys)})
    backup(place, str(tmp_path / "remote"))
    again = restore(str(tmp_path / "remote"), tmp_path / "again")
    with pytest.raises(VerificationFailed, match="no signature"):
        promote(again, "icu@3", *OSEI, override=True)
    warning, _ = answer(again.root, "audit", "verify")["warnings"]
    assert "promotion of icu@2" in warning and f"{time}, before its own gate" in warning
    assert warning in show(Registry.open(again), "icu@2")["warnings"]
