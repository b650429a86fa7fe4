"""Input past a limit is refused by a process that has little memory and little time."""

import json
import struct
import sys
import zlib
from base64 import b64encode

import numpy as np
import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian

from tests.ecg import exports
from tests.support import command

CAPPED = """
import json, resource, sys, time
from pathlib import Path
import edfio, pydicom, wfdb
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.outcomes.choice import row_labels
from wardflow.ecg.sources.files_format import read_catalog
from wardflow.waveforms.readers import read_record
from wardflow.waveforms.recording import Unusable
from wardflow.core.errors import DataRefused
from wardflow.core.manifest import Source

def cause(path):
    try:
        if path.is_dir():
            row_labels(read_catalog(Source.scan(path), EcgLabels()).labels, EcgLabels(), "files")
        else:
            read_record(source, path.name)
    except (Unusable, DataRefused) as error:
        return str(error)

source = Source.scan(Path(sys.argv[1]))
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 30,) * 2)
print(json.dumps({path.name: cause(path) for path in sorted(source.root.iterdir()) if path.suffix != ".dat"}))
"""
LEAD = {"I": np.arange(1000)}
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


def claiming(samples):
    return lambda dataset: setattr(dataset.WaveformSequence[1], "NumberOfWaveformSamples", samples)


def deflated():
    data = exports.dicom(LEAD, syntax=DeflatedExplicitVRLittleEndian)
    packer = zlib.compressobj(wbits=-15)
    block = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return data[: 144 + struct.unpack_from("<I", data, 140)[0]] + block * 4096


def compressed(duration_ms):
    codes = [0, *range(256, 1023)] + [1022] * 20_000
    packed = int("".join(f"{code:010b}" for code in codes), 2).to_bytes(len(codes) * 10 // 8)
    text = exports.philips(LEAD).decode("utf-16").replace('"2000"', f'"{duration_ms}" compression="XLI"')
    return text.replace(
        exports.base64(LEAD["I"]), b64encode(struct.pack("<Ihh", len(packed), 1, 0) + packed).decode()
    )


def wfdb(signals, rate_hz, samples):
    return f"r {signals} {rate_hz} {samples}\n" + "r.dat 212 200 12 0 0 0 0 I\n" * signals


CASES = {
    "laughs.xml": (
        lambda: f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><RestingECG>&e12;</RestingECG>',
        "entities",
    ),
    "outside.xml": (
        lambda: '<!DOCTYPE a [<!ENTITY e SYSTEM "r.dat">]><RestingECG>&e;</RestingECG>',
        "entities",
    ),
    "defaults.xml": (
        lambda: f'<!DOCTYPE a [<!ATTLIST b c CDATA "{"x" * 10**6}">]><a>{"<b/>" * 9999}</a>',
        "not GE",
    ),
    "namespace.xml": (
        lambda: f'<a xmlns="{"x" * 10**6}">{"<b/>" * 10**5}</a>',
        "tag is longer than the limit",
    ),
    "deep.xml": (lambda: "<a>" * 10**6, "nested deeper than the limit of 100"),
    "wide.xml": (lambda: "<a>" + "<b/>" * 10**6, "limit of 250,000 elements"),
    "large.xml": (lambda: 2**26 + 1, "larger than the limit of 64 MiB"),
    "long.xml": (lambda: exports.muse(LEAD).replace(b">1000<", b">99999999999<"), "limit of 48 hours"),
    "fast.xml": (lambda: exports.muse(LEAD, rate_hz=10**9), "outside 50 to 32,000 Hz"),
    "channels.xml": (lambda: exports.muse({f"X{n}": [0] for n in range(300)}), "limit of 256 channels"),
    "apart.xml": (
        lambda: exports.aecg(LEAD, later=LEAD).replace(b"20260403101502", b"21260403101502"),
        "48 hours",
    ),
    "packed.xml": (lambda: compressed(2000), "unpacks to more samples than the file says"),
    "packed-long.xml": (lambda: compressed(10**7), "limit of 2,000,000 compressed samples"),
    "long.dcm": (lambda: exports.dicom(LEAD, change=claiming(2**32 - 1)), "limit of 48 hours"),
    "many.dcm": (lambda: exports.dicom(LEAD, change=claiming(60_000_000)), "limit of 50,000,000 samples"),
    "packed.dcm": (deflated, "unpacks to more than the limit of 128 MiB"),
    "items.dcm": (
        lambda: exports.dicom(LEAD) + b"\xfe\xff\x00\xe0\0\0\0\0" * 10**6,
        "limit of 100,000 items",
    ),
    "large.dcm": (lambda: 2**27 + 1, "larger than the limit of 128 MiB"),
    "long.edf": (
        lambda: (data := exports.edf(LEAD))[:236] + b"99999999" + data[244:],
        "shorter than its header",
    ),
    "long.hea": (lambda: wfdb(1, 500, 10**12), "limit of 48 hours"),
    "many.hea": (lambda: wfdb(12, 500, 10**7), "limit of 50,000,000 samples"),
    "channels.hea": (lambda: wfdb(300, 500, 10), "limit of 256 channels"),
    "segments.hea": (lambda: "r/10001 1 500 10001\n" + "s 1\n" * 10_001, "limit of 10,000 segments"),
    "large.hea": (lambda: 2**20 + 1, "larger than the limit of 1 MiB"),
    "table/labels.csv": (lambda: 2**29 + 1, "larger than the limit of 512 MiB"),
    "line/labels.csv": (lambda: "record,patient,A\n" + "x" * 2 * 10**6, "limit of 1,000,000 characters"),
    "columns/labels.csv": (
        lambda: "record,patient" + "".join(f",L{n}" for n in range(1001)) + "\nr,p" + ",1" * 1001,
        "limit of 1,000 labels",
    ),
}


@pytest.fixture(scope="module")
def causes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    (folder / "r.dat").write_bytes(bytes(3000))
    for name, (make, _) in CASES.items():
        path, content = folder / name, make()
        if path.parent != folder:
            path.parent.mkdir()
            (path.parent / "r.hea").touch()
        with path.open("wb") as file:
            if isinstance(content, int):
                file.truncate(content)
            else:
                file.write(content if isinstance(content, bytes) else content.encode())
    return json.loads(command(sys.executable, "-c", CAPPED, folder).stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_input_past_a_limit_is_refused_within_the_caps(causes, name):
    assert CASES[name][1] in causes[name.partition("/")[0]]
