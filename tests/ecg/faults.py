"""What is no ECG, and ECGs from misplaced electrodes. Signals are [12, samples] in millivolts."""

import numpy as np
import pandas as pd
from scipy import signal

from wardflow.ecg.sources.ingest import write_records
from wardflow.ecg.sources.shards import shard_path, write_shard
from wardflow.waveforms.channels import LEADS
from wardflow.waveforms.recording import Channels, Recording

BANDS_HZ = ((0.5, 40), (0.5, 5), (1, 10), (5, 15), (3, 8), (15, 25))
WAVES = {
    "sine": np.sin,
    "square": signal.square,
    "triangle": lambda phase: signal.sawtooth(phase, 0.5),
    "sawtooth": signal.sawtooth,
    "pulse": lambda phase: signal.square(phase, 0.2),
}


def write_ingested(folder, signals, rate_hz=100, **facts):
    """An ingested folder of these signals, kept to the microvolt. `facts` are columns such as `age`."""

    def recording(millivolts):
        values = np.rint(millivolts.T * 1000).astype(np.float32)
        return Recording((Channels(LEADS, ("uV",) * 12, (1.0,) * 12, (0.0,) * 12, rate_hz, values),))

    ids = [f"r{number}" for number in range(len(signals))]
    (folder / "shards").mkdir(parents=True)
    write_shard(shard_path(folder, "all"), zip(ids, map(recording, signals), strict=True))
    write_records(folder, pd.DataFrame({"record_id": ids, "file": ids, "shard": "all", **facts}))
    return folder


def from_electrodes(right, left, foot):
    """The six limb leads, by their definitions."""
    augmented = [right - (left + foot) / 2, left - (right + foot) / 2, foot - (right + left) / 2]
    return np.array([left - right, foot - right, foot - left, *augmented])


def rewired(ecg, places):
    """`places` says where the cables of the right arm, the left arm and the left leg lie: R, L, F, or N.

    N is the right leg, whose potential is all but the left leg's.
    """
    potential = {"R": 0 * ecg[0], "L": ecg[0], "F": ecg[1], "N": ecg[1] + 0.02 * ecg[0]}
    cables = [potential[place] for place in places]
    moved_centre = (ecg[0] + ecg[1] - sum(cables)) / 3
    return np.vstack([from_electrodes(*cables), ecg[6:] + moved_centre])


def non_ecgs(rng, rate_hz=100, seconds=10):
    """By name, one of each kind: with a source for each lead, for each electrode, and one for all."""
    time_s = np.arange(seconds * rate_hz) / rate_hz
    hz = np.fft.rfftfreq(len(time_s), 1 / rate_hz)

    def coloured(gains):
        return np.fft.irfft(np.fft.rfft(rng.normal(size=(12, len(time_s)))) * gains)

    def periodic(wave, hz):
        clean = wave(2 * np.pi * hz * time_s + rng.uniform(0, 2 * np.pi, (12, 1)))
        return clean + rng.normal(0, rng.uniform(0.01, 0.1), clean.shape)

    def jumps(sizes):
        """At random times."""
        return np.cumsum(sizes * (rng.random((12, len(time_s))) < rng.uniform(0.7, 2) / rate_hz), axis=1)

    def recorded(leads, high_pass_hz):
        passed = signal.lfilter(*signal.butter(1, high_pass_hz, "high", fs=rate_hz), leads)
        return passed + rng.normal(0, rng.uniform(0.01, 0.05) * passed.std(), passed.shape)

    period_s = rng.uniform(0.5, 1.25)
    phase_s = (time_s + rng.random((12, 1))) % period_s
    sources = {
        "white noise": coloured(1),
        "pink noise": coloured(hz.clip(0.1) ** -0.5),
        "brown noise": coloured(1 / hz.clip(0.1)),
        "crackle": rng.standard_t(2.5, (12, len(time_s))),
        **{f"noise of {low} to {high} Hz": coloured((hz >= low) & (hz <= high)) for low, high in BANDS_HZ},
        **{f"hum of {mains} Hz": periodic(np.sin, mains + rng.normal(0, 0.05)) for mains in (50, 60)},
        **{f"{name} wave": periodic(wave, np.exp(rng.uniform(-0.5, 2))) for name, wave in WAVES.items()},
        "sweep": periodic(lambda phase: np.sin(phase * (1 + time_s)), 1),
        "Cauchy noise": rng.standard_t(rng.uniform(1, 1.5), (12, len(time_s))),
        "pops": recorded(jumps(1), rng.uniform(0.5, 2)),
        "steps": recorded(jumps(rng.normal(size=(12, len(time_s)))), 0.01),
        "high-passed square wave": recorded(phase_s < period_s / 2, rng.uniform(0.5, 0.67)),
        "high-passed pulse wave": recorded(phase_s < rng.choice([0.1, 0.2]), rng.uniform(0.5, 0.67)),
    }
    made = {}
    for name, leads in sources.items():
        leads = leads / leads.std() * rng.uniform(0.1, 0.6)
        made[f"{name} by lead"] = leads
        made[f"{name} by electrode"] = np.vstack([from_electrodes(*leads[:3]), leads[6:]])
        made[f"{name} in common"] = leads[0] * rng.uniform(0.5, 1.5, (12, 1))
    return made
