"""GE MUSE XML: the rhythm waveform, never the median beat."""

from base64 import b64decode
from xml.etree.ElementTree import Element

import numpy as np

from wardflow.waveforms.formats.document import number, text
from wardflow.waveforms.formats.traces import Trace, age_of, join, parse_time, patient, reading_waveform_of
from wardflow.waveforms.recording import Recording, Select, Unusable

_DATES = ("%m-%d-%Y", "%Y-%m-%d")
_TIMES = [f"{date} {clock}".strip() for date in _DATES for clock in ("%H:%M:%S", "%H:%M", "")]


def read(root: Element, select: Select) -> Recording:
    def fact(name: str) -> str:
        return text(root, f"patientdemographics/{name}")

    date, clock = (text(root, f"testdemographics/acquisition{part}") for part in ("date", "time"))
    time = parse_time(f"{date} {clock}", *_TIMES)
    age = fact("patientage") and f"{fact('patientage')} {fact('ageunits')}"
    born = parse_time(fact("dateofbirth"), *_DATES)
    who = patient(fact("patientid"), fact("gender"), age_of(age, born, time))
    with reading_waveform_of(who, "the MUSE waveform is malformed"):
        waveforms = [form for form in root.iter("waveform") if text(form, "waveformtype").lower() == "rhythm"]
        if not waveforms:
            raise Unusable("the file holds no rhythm waveform")
        rhythm = waveforms[0]
        rate_hz = number(text(rhythm, "samplebase")) * 10 ** number(text(rhythm, "sampleexponent") or "0")
        traces = [_trace(lead, rate_hz) for lead in rhythm.iter("leaddata")]
        return Recording(join([traces], select), time, who)


def _trace(lead: Element, rate_hz: float) -> Trace:
    values = np.frombuffer(
        b64decode(text(lead, "waveformdata")), f"<i{int(text(lead, 'leadsamplesize') or 2)}"
    )
    return Trace(
        name=text(lead, "leadid"),
        unit=text(lead, "leadamplitudeunits") or "uV",
        rate_hz=rate_hz,
        samples=int(text(lead, "leadsamplecounttotal") or len(values)),
        load=lambda: values,
        step=number(text(lead, "leadamplitudeunitsperbit") or "0"),
    )
