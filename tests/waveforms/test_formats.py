import re
from datetime import datetime
from pathlib import Path
from xml.dom import minidom

import edfio
import numpy as np
import pandas as pd
import pydicom
import pytest
import sierraecg
from pydicom.data import get_testdata_file
from pydicom.uid import DeflatedExplicitVRLittleEndian, ImplicitVRLittleEndian

from tests.ecg import exports
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.ecg.config import EcgData
from wardflow.ecg.sources.unlabelled import ingest_unlabelled
from wardflow.waveforms.channels import LEADS, lead_position, units_per_mv
from wardflow.waveforms.readers import read_record
from wardflow.waveforms.recording import INVALID_INT16, Patient, Unusable

CONFIG = EcgData(source={"format": "files", "path": "unused"})


@pytest.fixture
def leads(ecg):
    """Steps of 5 microvolts at 500 Hz."""
    return dict(zip(LEADS, np.rint(ecg(500) * 200).astype(np.int16), strict=True))


@pytest.fixture
def read(tmp_path):
    def written(name, data):
        (tmp_path / name).write_bytes(data)
        return recording(tmp_path / name)

    return written


def recording(path):
    return read_record(Source.scan(path), path.name)


def microvolts(recording):
    (group,) = recording.groups
    values = np.where(group.values == INVALID_INT16, np.nan, group.values.astype(float))
    scaled = (values - group.baselines) / group.gains * [1000 / units_per_mv(unit) for unit in group.units]
    return dict(zip((LEADS[lead_position(name)] for name in group.names), scaled.T, strict=True))


def assert_leads(recording, expected, step_uv=5):
    ours = microvolts(recording)
    assert list(ours) == list(expected)
    np.testing.assert_allclose(list(ours.values()), np.array(list(expected.values())) * step_uv, atol=1e-6)


@pytest.mark.parametrize("name", exports.WRITERS)
def test_every_format_gives_the_rhythm_strip_its_time_and_its_patient(read, leads, name):
    record = read(name, exports.WRITERS[name](leads))
    assert_leads(record, leads)
    assert (record.groups[0].rate_hz, record.time) == (500, datetime(2026, 4, 3, 10, 15))
    assert record.patient == Patient("007", 61, "female")


def test_no_name_gets_past_the_reader_even_from_a_broken_file(leads, tmp_path):
    (source := tmp_path / "source").mkdir()
    for name, write in exports.WRITERS.items():
        data = write(leads)
        (source / name).write_bytes(data)
        (source / f"cut-{name}").write_bytes(data[: len(data) * 3 // 4])
    (source / "odd.xml").write_bytes(exports.muse(leads, rate_hz=exports.NAME))
    (source / "plain.edf").write_bytes(
        exports.edf(leads).replace(b"EDF+C", b"     ").replace(b"007 F", b"Night")
    )
    ingest_unlabelled(source, CONFIG, tmp_path / "out", Forgotten())
    records = pd.read_parquet(tmp_path / "out/records.parquet")
    assert len(records) == 14 and set(records["patient_id"].dropna()) == {"007"}
    assert not any(b"Night" in path.read_bytes() for path in (tmp_path / "out").rglob("*.parquet"))
    ingest_unlabelled(source, CONFIG, tmp_path / "after", Forgotten().adding("patient", ["007"]))
    left = pd.read_parquet(tmp_path / "after/records.parquet")
    assert set(left["file"]) == set(records.loc[records["patient_id"].isna(), "file"])


def test_philips_matches_sierraecg_up_to_the_calibration_pulse(real_data):
    paths = list((real_data("ecg-formats") / "philips").glob("*.xml"))
    assert len(paths) == 2
    for path in paths:
        theirs = sierraecg.read_file(str(path)).leads
        assert set(theirs[0].samples[5300:]) == {0, 200}
        assert_leads(recording(path), {lead.label: lead.samples[:5300] for lead in theirs})


def ending_in(leads, end):
    return {name: np.concatenate([values, end]).astype(np.int16) for name, values in leads.items()}


PULSE = np.repeat([0, 200, 0], [150, 100, 250])


@pytest.mark.parametrize("name", exports.WRITERS)
def test_every_format_loses_its_calibration_pulse_even_if_rounding_has_moved_it(read, leads, name):
    stored = ending_in(leads, PULSE)
    stored["I"][-1], stored["aVR"][-300] = 1, 199
    assert_leads(read(name, exports.WRITERS[name](stored)), leads)


def test_a_wfdb_record_loses_its_calibration_pulse(save, leads):
    header = save(np.array(list(ending_in(leads, PULSE).values())) / 200, rate_hz=500, gain=200.0)
    assert_leads(read_record(Source.scan(header.parent), header.name), leads)


@pytest.mark.parametrize(
    ("end", "count"),
    [(np.zeros(500), 12), (np.full(500, 1000), 12), (np.repeat([0, 200], [499, 1]), 12), (PULSE, 1)],
    ids=["flat", "on a rail", "a spike", "one lead"],
)
def test_an_end_that_is_not_known_to_be_a_pulse_is_kept(read, leads, end, count):
    stored = ending_in(dict(list(leads.items())[:count]), end)
    assert_leads(read("a.xml", exports.aecg(stored)), stored)


def test_dicom_matches_pydicom():
    path = Path(get_testdata_file("waveform_ecg.dcm", download=False))
    assert_leads(recording(path), dict(zip(LEADS, pydicom.dcmread(path).waveform_array(0).T, strict=True)), 1)


def test_the_published_aecg_matches_its_digits(real_data):
    path = real_data("ecg-formats") / "hl7-aecg/Example aECG.xml"
    sequences = minidom.parse(str(path)).getElementsByTagName("sequence")[1:13]
    expected = {
        LEADS[lead_position(sequence.getElementsByTagName("code")[0].getAttribute("code"))]: [
            int(word) for word in sequence.getElementsByTagName("digits")[0].firstChild.data.split()
        ]
        for sequence in sequences
    }
    assert_leads(recording(path), expected, 2.5)
    assert recording(path).patient == Patient("SBJ-123", 49, "male")


def test_edf_matches_edfio_and_keeps_a_break_as_a_gap(read, leads):
    data = exports.edf(leads)
    assert_leads(read("a.edf", data), {s.label[4:]: s.data for s in edfio.read_edf(data).signals}, 1)
    broken = data.replace(b"EDF+C", b"EDF+D").replace(b"+9\x14\x14\x00", b"+12\x14\x14")
    gap = {
        name: np.insert(values.astype(float), 4500, np.full(1500, np.nan)) for name, values in leads.items()
    }
    assert_leads(read("b.edf", broken), gap)


def test_leads_recorded_one_after_another_keep_their_times(read, leads):
    first, second, nothing = leads["I"][:1250], leads["V1"][1250:2500], np.full(1250, np.nan)
    record = read("a.xml", exports.aecg({"I": first}, later={"V1": second}))
    assert_leads(record, {"I": np.r_[first, nothing], "V1": np.r_[nothing, second]})


@pytest.mark.parametrize("syntax", [ImplicitVRLittleEndian, DeflatedExplicitVRLittleEndian])
def test_dicom_in_other_syntaxes_with_padding(read, leads, syntax):
    def pad(dataset):
        dataset.WaveformSequence[1].add_new("WaveformPaddingValue", "OW", (32767).to_bytes(2, "little"))

    leads["II"][100:200] = 32767
    expected = {name: np.where(values == 32767, np.nan, values) for name, values in leads.items()}
    assert_leads(read("a.dcm", exports.dicom(leads, syntax=syntax, change=pad)), expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"4.88", b"4,88"),
        lambda data: data.replace(b"WaveFormData", b"WaveformData").replace(b">Rhythm<", b"> RHYTHM <"),
        lambda data: data.decode("latin-1").replace("ISO-8859-1", "UTF-8").encode("utf-8-sig"),
        lambda data: data.decode("latin-1").replace("ISO-8859-1", "UTF-16").encode("utf-16"),
        lambda data: data.replace(b"ISO-8859-1", b"Windows-1252"),
        lambda data: (
            data.decode("ascii", "ignore").replace("ISO-8859-1", "Shift_JIS") + "<!-- 心電図 -->"
        ).encode("shift_jis"),
        lambda data: data.replace(b"Base>500<", b"Base>5<").replace(b"Exponent>0<", b"Exponent>2<"),
    ],
)
def test_muse_as_other_sites_export_it(read, leads, change):
    record = read("a.xml", change(exports.muse(leads, step_uv=4.88)))
    assert_leads(record, leads, 4.88)
    assert record.groups[0].rate_hz == 500


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (
            "muse.xml",
            lambda data: data.replace(b"ISO-8859-1", b"UTF-8") + b"\xb5",
            "encoding that it declares",
        ),
        ("muse.xml", lambda data: b"", "the file is empty"),
        ("muse.xml", lambda data: data[:-20], "the XML is malformed or cut off"),
        ("muse.xml", lambda data: b"<html/>", "not GE MUSE, HL7 aECG or Philips XML"),
        ("muse.xml", lambda data: data.replace(b">Rhythm<", b">Median<"), "holds no rhythm waveform"),
        ("muse.xml", lambda data: data.replace(b"Bit>5<", b"Bit><"), "a lead has no calibration"),
        (
            "muse.xml",
            lambda data: data.replace(b"Total>5000", b"Total>5001"),
            "fewer samples than the file says",
        ),
        (
            "muse.xml",
            lambda data: data.replace(b"<LeadID>", b"<LeadID>MCL"),
            "no channel is named as a standard",
        ),
        (
            "aecg.XML",
            lambda data: data.replace(b"</digits>", b" x 1</digits>"),
            "the aECG waveform is malformed",
        ),
        ("a.dcm", lambda data: b"%PDF-1.7", "the file is not DICOM"),
        ("a.dcm", lambda data: data[:-3000], "cut off|fewer samples"),
        ("a.dcm", lambda data: data[: data.index(b"\x00\x54\x00\x01SQ")], "holds no waveform"),
        ("b.edf", lambda data: data[:-3000], "shorter than its header says"),
        ("b.edf", lambda data: data[:100], "the EDF header is malformed"),
    ],
)
def test_a_bad_file_has_its_true_cause(read, leads, name, change, cause):
    with pytest.raises(Unusable, match=cause):
        read(name, change(exports.WRITERS[name](leads)))


@pytest.mark.parametrize("name", exports.WRITERS)
def test_a_damaged_file_is_read_or_set_aside_and_never_crashes(leads, tmp_path, for_scoring, name):
    rng = np.random.default_rng(0)
    data = exports.WRITERS[name]({lead: leads[lead][:300] for lead in ("I", "II")}, rate_hz=100)
    places = [match.start() for match in re.finditer(rb"\d", data[:1500] if "edf" in name else data)]
    for number in range(60):
        damaged = bytearray(data)
        for place in rng.choice(places, 3):
            damaged[place] = rng.choice(list(b"09-.e \xff"))
        (tmp_path / f"{number}{name}").write_bytes(damaged)
    records = for_scoring(tmp_path)
    assert len(records) == 60 and all((r.signal is None) == bool(r.not_scored) for r in records)


def test_every_sample_file_is_read_or_set_aside_with_its_cause(real_data, for_scoring):
    unnamed = ("03700181", "binformats", "flacformats", "test01_00s", "test01_00s_frame", "test01_00s_skew")
    sound = ("2020-5-18_15-48-11", "3191723_ZZDEMOPTONLY_1-04_orig", "Example aECG", "3000003_0003", "a103l")
    assert {record.record_id: record.not_scored for record in for_scoring(real_data("ecg-formats"))} == {
        **dict.fromkeys(unnamed, "no channel is named as a standard lead"),
        **dict.fromkeys((*sound, "a103l-no-len", "mixedsignals", "041s", "s0010_re", "v102s")),
        "minimum_aecg": "the recording is shorter than 2 s",
        "test_edfann": "the EDF file holds annotations and no signal",
    }


def test_files_of_one_stem_keep_their_suffixes(leads, tmp_path, for_scoring):
    (tmp_path / "a.xml").write_bytes(exports.muse(leads))
    (tmp_path / "a.dcm").write_bytes(exports.dicom(leads))
    (tmp_path / "README").write_text("not a record")
    assert [record.record_id for record in for_scoring(tmp_path)] == ["a.dcm", "a.xml"]
