import json
import os
import tracemalloc

import numpy as np
import pytest
import wfdb

from wardflow.core.errors import DataRefused
from wardflow.core.manifest import Source
from wardflow.waveforms import wfdb_records
from wardflow.waveforms.readers import find_records, read_record, record_ids
from wardflow.waveforms.recording import INVALID_INT16, Unusable
from wardflow.waveforms.wfdb_plain import parse_plain


def every(names):
    return range(len(names))


def physical(recording):
    """Each channel's values in its own unit, by name."""
    channels = {}
    for group in recording.groups:
        values = np.where(group.values == INVALID_INT16, np.nan, group.values.astype(float))
        channels |= dict(zip(group.names, ((values - group.baselines) / group.gains).T, strict=True))
    return channels


def assert_as_wfdb_reads(source, name):
    ours = physical(read_record(source, name, every))
    theirs = wfdb.read_record(source.root / name, layout="expanded")
    assert len(ours) == len(theirs.signals.values)
    for signal, values in zip(theirs.metadata.signals, theirs.signals.values, strict=True):
        np.testing.assert_allclose(ours[signal.name], values, rtol=1e-6, atol=1e-7)


def reason(header):
    with pytest.raises(Unusable) as refusal:
        read_record(Source.scan(header.parent), header.name)
    return refusal.value.reason


def test_every_storage_format_gives_wfdbs_samples(real_data):
    source = Source.scan(real_data("ecg-formats") / "wfdb")
    records = [name for name in find_records(source) if name.endswith(".hea")]
    assert [name for name in records if "041s" in name] == ["multi-segment/041s/041s.hea"]
    assert len(records) == 13
    for name in records:
        assert_as_wfdb_reads(source, name)


def test_chapman_is_read_but_for_its_malformed_header(real_data):
    source = Source.scan(real_data("chapman-sample"))
    for name in find_records(source):
        if "JS01052" in name:
            assert reason(source.root / name) == "the header is malformed"
        else:
            assert parse_plain(source.read(name))
            assert_as_wfdb_reads(source, name)


def test_a_changed_header_is_left_to_wfdb_or_read_as_wfdb_reads_it(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(-900, 900, 400).astype("<i2")
    values[17] = INVALID_INT16
    values.tofile(tmp_path / "r.dat")
    plain = b"r 2 250 100\r\nr.dat 16+24 200.5(-7)/uV 16 3 0 0 0 I\r\nr.dat 16+24 0.5 12 -4 1 -2 0 lead II \r\n# a\n"
    fast = 0
    for _ in range(1500):
        header, at = bytearray(plain), rng.integers(len(plain))
        header[at : at + rng.integers(2)] = bytes(
            rng.choice(list(b"019 \t\n\r.-+x:/(#eV"), rng.integers(2)).tolist()
        )
        (tmp_path / "r.hea").write_bytes(header)
        if parse_plain(bytes(header)):
            source = Source.scan(tmp_path)
            try:
                ours = read_record(source, "r.hea", every)
            except Unusable as problem:
                with pytest.raises(Unusable, match=problem.reason):
                    wfdb_records.read_with_wfdb(source, "r.hea", every)
                continue
            theirs = wfdb_records.read_with_wfdb(source, "r.hea", every)
            assert [(g.names, g.units, g.rate_hz) for g in ours.groups] == [
                (g.names, g.units, g.rate_hz) for g in theirs.groups
            ], header
            np.testing.assert_allclose(*([*physical(r).values()] for r in (ours, theirs)), rtol=1e-6)
            fast += 1
    assert fast > 300


@pytest.mark.parametrize("format", ["16", "212"])
@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ("100 999999999999999", "longer than the limit of 48 hours"),
        ("1000 90000000", "more than the limit of 50,000,000 samples"),
        ("100 4000000", "shorter than its header says"),
        ("0.001 1000", "the rate is outside"),
    ],
)
def test_a_claimed_size_is_refused_before_it_is_allocated(ecg, save, format, claim, cause):
    header = save(ecg(), format=format, gain=200.0)
    header.write_text(header.read_text().replace("100 1000", claim, 1))
    tracemalloc.start()
    found = reason(header)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cause in found
    assert peak < 2**22


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the header is empty"),
        ("\x00\x01 not a header", "the header is malformed"),
        ("folder/r 1 100 1000\nr.dat 16 200 16 0 0 0 0 I\n", "the header is malformed"),
        ("r 1 100 1000\ngone.dat 16 200 16 0 0 0 0 I\n", "the signal file is missing"),
        ("r 1 100 1000\ngone.dat 212 200 12 0 0 0 0 I\n", "the signal file is missing"),
        ("r 1 100 1000\nr.dat 516 200 16 0 0 0 0 I\n", "the signal file cannot be decoded"),
        ("r 1 100 1000\nr.dat 16:999999999999 200 16 0 0 0 0 I\n", "the header is malformed"),
        ("r 1 100 1000\nr.dat 16 200 16 0 0 0 0 MCL\n", "no channel is named as a standard lead"),
        ("r/1 1 100 1000\nr 1000\n", "a segment has segments of its own"),
        ("r/1 1 100 1000\ngone 1000\n", "the header of a segment is missing"),
        ("r/1 1 100 1000\n~ 1000\n", "no channel is named as a standard lead"),
        ("#" * 2**21, "the header is larger than the limit of 1 MiB"),
    ],
    ids=lambda text: text[:40].encode().hex() if "\x00" in text else text[:40],
)
def test_a_bad_record_is_found_and_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "r.hea").write_text(text)
    (tmp_path / "r.dat").write_bytes(bytes(2000))
    assert list(find_records(Source.scan(tmp_path))) == ["r.hea"]
    assert reason(tmp_path / "r.hea") == cause


@pytest.mark.parametrize("encoding", ["classic", "json"])
@pytest.mark.parametrize("spelling", ["../outside.dat", "{}/outside.dat", "file://{}/outside.dat"])
def test_a_header_cannot_name_a_file_outside_the_source(tmp_path, ecg, encoding, spelling):
    (inside := tmp_path / "source").mkdir()
    wfdb.write_signals(
        inside / "r",
        ecg()[:1].T,
        fs=100,
        kind="physical",
        formats="16",
        channel_names=["I"],
        units=["mV"],
        header_encoding=encoding,
    )
    header = inside / "r.hea"
    assert read_record(Source.scan(inside), "r.hea").groups[0].names == ("I",)
    (inside / "r.dat").rename(tmp_path / "outside.dat")
    header.write_text(header.read_text().replace("r.dat", json.dumps(spelling.format(tmp_path))[1:-1]))
    assert reason(header) in ("the header is malformed", "the header names a file outside its own folder")


@pytest.mark.parametrize("format", ["16", "212"])
@pytest.mark.parametrize("step", [-1, 2])
def test_a_file_changed_since_the_manifest_stops_the_run(ecg, save, tmp_path, format, step):
    save(ecg(), format=format, gain=200.0)
    source = Source.scan(tmp_path)
    data = (tmp_path / "rec.dat").read_bytes()
    (tmp_path / "rec.dat").write_bytes(data[::step])
    with pytest.raises(DataRefused, match="changed while"):
        read_record(source, "rec.hea")


@pytest.mark.parametrize("folder", ["export [2024]*", "old.wfdb", "é ü"])
def test_a_folders_name_is_only_a_name(ecg, save, tmp_path, folder):
    save(ecg(), "plain/rec", format="212", gain=200.0)
    (tmp_path / "plain").rename(tmp_path / folder)
    assert read_record(Source.scan(tmp_path), f"{folder}/rec.hea").groups[0].values.shape == (1000, 12)


@pytest.mark.parametrize("when", ["10:00:00 2020-01-31", "31/01/2020 10:00:00", "1994"])
def test_an_odd_date_in_a_header_costs_only_the_date(ecg, save, tmp_path, when):
    header = save(ecg())
    header.write_text(header.read_text().replace("100 1000", f"100 1000 {when}", 1))
    assert read_record(Source.scan(tmp_path), "rec.hea").groups[0].values.shape == (1000, 12)


def test_a_path_that_wfdb_would_take_for_a_protocol_is_refused(ecg, save, tmp_path):
    save(ecg(), "plain/rec", format="212", gain=200.0)
    (tmp_path / "plain").rename(tmp_path / "a::b")
    assert "double colon" in reason(tmp_path / "a::b" / "rec.hea")


def test_an_extension_in_capitals_is_read_or_named_as_the_cause(ecg, save, tmp_path, for_scoring):
    for name, format in (("a", "16"), ("b", "212")):
        save(ecg(), name, format=format, gain=200.0).rename(tmp_path / f"{name}.HEA")
    plain, packed = for_scoring(tmp_path)
    assert plain.signal.shape == (12, 1000)
    assert "not in lower case" in packed.not_scored


def test_a_pipe_is_never_opened(tmp_path):
    (tmp_path / "r.hea").write_text("r 1 100 1000\nr.dat 516 200 16 0 0 0 0 I\n")
    os.mkfifo(tmp_path / "r.dat")
    assert reason(tmp_path / "r.hea") == "the signal file cannot be opened"


def test_segments_of_changing_layout_join_with_their_gaps_masked(ecg, save, tmp_path, for_scoring):
    values = ecg().round(3)
    save(values[[6, 1], :400], "a", names=["V1", "II"])
    save(values[[1], 500:], "b", names=["II"], gain=2000.0)
    (tmp_path / "layout.hea").write_text("layout 2 100 0\n~ 0 1/mV 16 0 0 0 0 II\n~ 0 1/mV 16 0 0 0 0 V1\n")
    (tmp_path / "day.hea").write_text("day/4 2 100 1000\nlayout 0\na 400\n~ 100\nb 500\n")
    expected = np.full((12, 1000), np.nan)
    expected[[6, 1], :400], expected[1, 500:] = values[[6, 1], :400], values[1, 500:]
    [(record_id, signal, _)] = for_scoring(tmp_path)
    assert record_id == "day"
    np.testing.assert_array_equal(signal, expected.astype("f4"))


def test_ids_are_stems_unless_two_records_share_one():
    assert record_ids(["a/1.hea", "b/1.hea", "b/2.hea"]) == ["a/1", "b/1", "2"]
