"""ECG files as machines write them. Signals are {lead: whole steps}, and every file names the patient."""

from base64 import b64encode
from datetime import date, time
from io import BytesIO

import edfio
import numpy as np
import pandas as pd
from pydicom import Dataset, dcmwrite
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian

from wardflow.ecg.signals import append_codes, shard_file, write_index

NAME = "Nightingale"


def base64(values):
    return b64encode(np.asarray(values, "<i2").tobytes()).decode()


def muse(leads, rate_hz=500, step_uv=5, patient="007", day="04-03-2026"):
    def waveform(kind, signals):
        data = "".join(
            f"<LeadData><LeadSampleCountTotal>{len(values)}</LeadSampleCountTotal><LeadSampleSize>2</LeadSampleSize>"
            f"<LeadAmplitudeUnitsPerBit>{step_uv}</LeadAmplitudeUnitsPerBit><LeadID>{name}</LeadID>"
            f"<LeadAmplitudeUnits>MICROVOLTS</LeadAmplitudeUnits><WaveFormData>\n{base64(values)}\n</WaveFormData>"
            "</LeadData>"
            for name, values in signals.items()
        )
        rate = f"<SampleBase>{rate_hz}</SampleBase><SampleExponent>0</SampleExponent>"
        return f"<Waveform><WaveformType>{kind}</WaveformType>{rate}{data}</Waveform>"

    return (
        '<?xml version="1.0" encoding="ISO-8859-1"?>\r\n<!DOCTYPE RestingECG SYSTEM "restecg.dtd">\r\n<RestingECG>'
        f"<PatientDemographics><PatientID>{patient}</PatientID><PatientAge>61</PatientAge><AgeUnits>YEARS</AgeUnits>"
        f"<Gender>FEMALE</Gender><PatientLastName>{NAME}</PatientLastName><PatientFirstName>Zoë</PatientFirstName>"
        "</PatientDemographics><TestDemographics><AcquisitionTime>10:15:00</AcquisitionTime>"
        f"<AcquisitionDate>{day}</AcquisitionDate></TestDemographics>"
        f"{waveform('Median', {name: values[:600] for name, values in leads.items()})}{waveform('Rhythm', leads)}"
        "</RestingECG>"
    ).encode("latin-1")


def aecg(leads, rate_hz=500, step_uv=5, later=None):
    """`later` holds leads that were recorded 2.5 s after the first."""

    def sequence_set(signals, head):
        clock = f'<head value="{head}"/><increment value="{1000 / rate_hz}" unit="ms"/>'
        sequences = [f'<code code="TIME_ABSOLUTE"/><value>{clock}</value>'] + [
            f'<code code="MDC_ECG_LEAD_{name.upper()}"/><value><origin value="{step_uv / 100}" unit="mV"/>'
            f'<scale value="{step_uv}" unit="uV"/><digits>{" ".join(map(str, values - 10))}</digits></value>'
            for name, values in signals.items()
        ]
        parts = "".join(f"<component><sequence>{sequence}</sequence></component>" for sequence in sequences)
        return f"<component><sequenceSet>{parts}</sequenceSet></component>"

    sets = sequence_set(leads, "20260403101500") + (sequence_set(later, "20260403101502.5") if later else "")
    return (
        '<AnnotatedECG xmlns="urn:hl7-org:v3"><trialSubject><id extension="007"/><subjectDemographicPerson>'
        f'<name>{NAME}</name><administrativeGenderCode code="F"/><birthTime value="19640404"/>'
        '</subjectDemographicPerson></trialSubject><component><series><code code="RHYTHM"/><effectiveTime>'
        f'<low value="20260403101500+0200"/></effectiveTime>{sets}</series></component></AnnotatedECG>'
    ).encode()


def philips(leads, rate_hz=500, step_uv=5):
    values = np.array(list(leads.values()))
    return (
        '<restingecgdata xmlns="http://www3.medical.philips.com"><dataacquisition date="2026-04-03" time="10:15:00">'
        f"<signalcharacteristics><samplingrate>{rate_hz}</samplingrate><signalresolution>{step_uv}</signalresolution>"
        "</signalcharacteristics></dataacquisition><patient><generalpatientdata><patientid>007</patientid><name>"
        f"<lastname>{NAME}</lastname></name><age><years>61</years></age><sex>Female</sex></generalpatientdata>"
        f'</patient><waveforms><parsedwaveforms dataencoding="Base64" leadlabels="{" ".join(leads)}" '
        f'durationperchannel="{values.shape[1] * 1000 // rate_hz}">{base64(values)}</parsedwaveforms></waveforms>'
        "</restingecgdata>"
    ).encode("utf-16")


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def dicom(leads, rate_hz=500, step_uv=5, syntax=ExplicitVRLittleEndian, change=lambda dataset: None):
    def group(label, values):
        channels = [
            item(
                ChannelSourceSequence=[item(CodeMeaning=f"Lead {name}")],
                ChannelSensitivity=step_uv / 2,
                ChannelSensitivityCorrectionFactor=2,
                ChannelSensitivityUnitsSequence=[item(CodeValue="uV")],
            )
            for name in leads
        ]
        return item(
            MultiplexGroupLabel=label,
            WaveformOriginality="ORIGINAL",
            NumberOfWaveformChannels=len(leads),
            NumberOfWaveformSamples=len(values),
            SamplingFrequency=rate_hz,
            ChannelDefinitionSequence=channels,
            WaveformBitsAllocated=16,
            WaveformSampleInterpretation="SS",
            WaveformData=values.tobytes(),
        )

    values = np.array(list(leads.values()), "<i2").T
    dataset = item(
        SOPClassUID="1.2.840.10008.5.1.4.1.1.9.1.1",
        SOPInstanceUID="1.2.3",
        PatientName=NAME,
        PatientID="007",
        PatientSex="F",
        PatientAge="061Y",
        AcquisitionDateTime="20260403101500.000",
        WaveformSequence=[group("MEDIAN BEAT", values[:600]), group("RHYTHM", values)],
    )
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=syntax))
    change(dataset)
    dcmwrite(file := BytesIO(), dataset, enforce_file_format=True)
    return file.getvalue()


def edf(leads, rate_hz=500, step_uv=5):
    signals = [
        edfio.EdfSignal(
            values * float(step_uv),
            rate_hz,
            label=f"ECG {name}",
            physical_dimension="uV",
            physical_range=(-9000 * step_uv, 11000 * step_uv),
            digital_range=(-10000, 10000),
        )
        for name, values in leads.items()
    ]
    return edfio.Edf(
        signals,
        patient=edfio.Patient(code="007", sex="F", birthdate=date(1964, 4, 4), name=NAME),
        recording=edfio.Recording(startdate=date(2026, 4, 3)),
        starttime=time(10, 15),
        annotations=[],
    ).to_bytes()


WRITERS = {
    "muse.xml": muse,
    "aecg.XML": aecg,
    "philips.xml": philips,
    "a.dcm": dicom,
    "1.2.840.7": dicom,
    "b.edf": edf,
}


def write_signals(folder, records, samples, label_names, labels, contract):
    """A signal store of one shard. `samples` yields `encode`d ECGs in the order of `records`."""
    folder.mkdir(parents=True, exist_ok=True)
    with shard_file(folder, "samples").open("wb") as file:
        places = pd.DataFrame([append_codes(file, codes) for codes in samples], index=records.index)
    write_index(folder, records.assign(shard="samples", **places), label_names, labels, contract)
