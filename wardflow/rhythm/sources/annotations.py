"""A WFDB annotation file as a table of changes of rhythm, changes of signal quality, and beats."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from wardflow.core.manifest import Source
from wardflow.waveforms.recording import MAX_HEADER_BYTES, Unusable, read_file

MAX_ANNOTATION_BYTES = 2**23

FIBRILLATION = "ventricular fibrillation"
FLUTTER = "ventricular flutter"
TACHYCARDIA = "ventricular tachycardia"
SINUS = "normal sinus rhythm"
ATRIAL = "atrial fibrillation or flutter"
ASYSTOLE = "asystole"
NOISE = "noise"
OTHER = "other rhythms"
UNMARKED = "unmarked"

BEAT, READABLE, UNREADABLE = "beat", "readable", "unreadable"

_RHYTHMS = {
    "VF": FIBRILLATION,
    "VFIB": FIBRILLATION,
    "VFL": FLUTTER,
    "VT": TACHYCARDIA,
    "N": SINUS,
    "NSR": SINUS,
    "AF": ATRIAL,
    "AFIB": ATRIAL,
    "AFL": ATRIAL,
    "ASYS": ASYSTOLE,
    "NOISE": NOISE,
}
_BEAT_SYMBOLS = frozenset("NLRBAaJSVrFejnE/fQ?")


def read_events(source: Source, header: str, name: str, scratch: Path) -> pd.DataFrame:
    """`time_s` and `event`, in order of time. Free text, which may name the patient, is not carried."""
    import wfdb

    data = read_file(source, name, "annotation file", MAX_ANNOTATION_BYTES)
    # wfdb reads by path, and takes the unit of time from the header beside it. These copies are checked bytes.
    with TemporaryDirectory(dir=scratch) as folder:
        Path(folder, "record.hea").write_bytes(read_file(source, header, "header", MAX_HEADER_BYTES))
        Path(folder, "record.atr").write_bytes(data)
        try:
            marks = wfdb.read_annotations(Path(folder, "record.atr").absolute())
            times_s = marks.sample / marks.fs
        except Exception as error:
            raise Unusable(
                "the annotation file is malformed", f"{type(error).__name__}: {error}"[:500]
            ) from None
    if not data.endswith(b"\0\0"):
        raise Unusable("the annotation file is cut short")
    events, rhythm = [], UNMARKED
    for index in times_s.argsort(kind="stable"):
        symbol = marks.symbol[index]
        if symbol in _BEAT_SYMBOLS:
            events.append((times_s[index], BEAT))
        elif symbol == "~":
            events.append((times_s[index], UNREADABLE if marks.subtype[index] == -1 else READABLE))
        elif changed := _next_rhythm(rhythm, symbol, marks.aux_note[index] or ""):
            events.append((times_s[index], rhythm := changed))
    if not events:
        raise Unusable("the annotation file marks no rhythm and no beat")
    return pd.DataFrame(events, columns=["time_s", "event"])


def _next_rhythm(rhythm: str, symbol: str, note: str) -> str | None:
    is_fibrillating = rhythm in (FIBRILLATION, FLUTTER)
    if symbol == "+" and (code := note.partition("\0")[0].strip().removeprefix("(").strip().upper()):
        return _RHYTHMS.get(code, OTHER)
    if symbol == "[" and not is_fibrillating:
        return FIBRILLATION
    return UNMARKED if symbol == "]" and is_fibrillating else None
