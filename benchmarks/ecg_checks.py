"""What the checks on ECGs catch, what they flag in vain, and what they cost.

    python -m benchmarks.ecg_checks WORKSPACE --chapman FOLDER [--rhythms FOLDER]

WORKSPACE has run on PTB-XL. Faults are planted in the ECGs of its test patients, which are fold 10.
"""

import argparse
import time
import timeit
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.signal import butter, lfilter, resample_poly
from sklearn.metrics import roc_auc_score

from tests.ecg.faults import non_ecgs, rewired, write_ingested
from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.parallel import Pool, using
from wardflow.ecg.config import EcgData
from wardflow.ecg.scoring.checks.verdicts import MIN_EXPORT_ECGS, judge, refuse_wrong_gain
from wardflow.ecg.scoring.model import Model
from wardflow.ecg.scoring.records import records_from_ingested
from wardflow.ecg.signals import Signals
from wardflow.ecg.sources.stored import ingest_for_scoring
from wardflow.rhythm.sources import annotations
from wardflow.rhythm.sources.ingest import read_channel

SWAPS = {
    "arms": "LRF",
    "right arm and left leg": "FLR",
    "left arm and left leg": "RFL",
    "rotated one way": "LFR",
    "rotated the other way": "FRL",
    "right arm and right leg": "NLF",
    "left arm and right leg": "RNF",
}
DRAWS = 1000


class Bench:
    def __init__(self, workspace, scratch):
        self.model, self._folders = Model(workspace / "models/ecg"), (scratch / str(n) for n in count())
        self.signals, start = Signals(workspace / "data/ecg/signals"), time.process_time()
        patients = set(self.signals.records.query("split == 'train'")["patient_id"])
        self.model.write_contract(workspace / "data/ecg/ingest", patients, scratch)
        self.contract = self.model.read_contract(scratch)
        print(f"Contract: {time.process_time() - start:.1f} CPU s; ages {self.contract.ages}")

    def made(self, signals, **facts):
        return write_ingested(next(self._folders), signals, **facts)

    def read(self, path, format):
        out = next(self._folders)
        ingest_for_scoring(path, EcgData(source={"format": format, "path": "."}), out, Forgotten())
        return out

    def verdicts(self, name, folder):
        """Record by record, without the refusal of a whole export."""
        ages = pd.read_parquet(folder / "records.parquet").set_index("record_id")["age"]
        batches = records_from_ingested(folder, self.model.predictor.contract)
        found = pd.DataFrame(
            [v for batch in batches for v in judge(batch, ages[[r.record_id for r in batch]], self.contract)]
        )
        withheld, cautioned = found["not_scored"].notna().mean(), found["caution"].notna().mean()
        print(f"{name} ({len(found):,}): {withheld:.1%} no risk, {cautioned:.1%} a caution")
        said = Counter(part for text in found["caution"].dropna() for part in text.split("; "))
        for text, times in said.most_common(3):
            print(f"    {times / len(found):.1%} {text}")
        return found


def refusals(name, log_gains, rng, patients=MIN_EXPORT_ECGS):
    """A gain adds its logarithm to each estimate. Fewer patients have their ECG repeated."""

    def is_refused(drawn):
        try:
            refuse_wrong_gain(pd.Series(drawn), pd.Series(np.arange(len(drawn)) % patients))
        except DataRefused:
            return True
        return False

    draws = [np.resize(rng.choice(log_gains, patients, replace=False), MIN_EXPORT_ECGS) for _ in range(DRAWS)]
    counts = [f"{sum(is_refused(d + np.log(gain)) for d in draws)} at gain {gain}" for gain in (1, 2, 0.5)]
    print(f"Of {DRAWS:,} draws of {patients} of {len(log_gains):,} {name}, refused: {', '.join(counts)}")


def ventricular(folder, scratch, rng):
    """By rhythm, up to eight stretches of 10 s from each episode in VFDB, its two channels mixed into twelve."""
    source, found = Source.scan(folder), {}
    for header in (name for name in source.names if name.endswith(".hea")):
        both = [np.nan_to_num(read_channel(source, header, channel).millivolts) for channel in (0, 1)]
        wave = resample_poly(both, 2, 5, axis=1)
        events = annotations.read_events(source, header, header.replace(".hea", ".atr"), scratch)
        starts = (events["time_s"] * 100).astype(int).tolist()
        for rhythm, start, end in zip(events["event"], starts, [*starts[1:], wave.shape[1]], strict=True):
            for first in range(start, end - 1000, 1000)[:8] if rhythm.startswith("ventricular") else ():
                found.setdefault(rhythm, []).append(
                    rng.normal(0, 0.7, (12, 2)) @ wave[:, first : first + 1000]
                )
    return found


def spoilt_in_part(bench, ecgs, rng):
    for seconds in (3, 5, 7):
        spoilt = ecgs.copy()
        spoilt[..., -100 * seconds :] = rng.normal(0, 0.2, (len(ecgs), 12, 100 * seconds))
        bench.verdicts(f"The last {seconds} s are noise", bench.made(spoilt))
    time_s = np.arange(1000) / 100
    waves = {
        "noise": rng.normal(0, 0.3, (len(ecgs), 1000)),
        "hum": 0.5 * np.sin(2 * np.pi * 16.7 * time_s),
        "a calibration pulse": (time_s % 1 < 0.2) + rng.normal(0, 0.005, 1000),
    }
    for name, wave in waves.items():
        spoilt = ecgs.copy()
        spoilt[:, 0] = wave
        found = bench.verdicts(f"Lead I is {name}", bench.made(spoilt))
        print(f"    {found['caution'].str.contains(r'leads? I[ ,]').mean():.1%} name lead I")


def high_passed(bench, ecgs):
    clean = bench.model.predictor.risks(ecgs)
    for order, cut_hz in ((1, 0.67), (2, 0.67), (4, 0.67), (2, 1), (2, 3)):
        passed = lfilter(*butter(order, cut_hz, "highpass", fs=100), np.nan_to_num(ecgs - ecgs[:, :, :1]))
        found = bench.verdicts(f"High-pass of order {order} at {cut_hz} Hz", bench.made(passed))
        moved = np.abs(bench.model.predictor.risks(passed) - clean).max(axis=1) > 0.2
        print(
            f"    {moved.mean():.1%} move by over 0.2; {(moved & found['caution'].isna()).mean():.1%} with no caution"
        )


def zero_filled(bench, ecgs, labels):
    zeroed = ecgs.copy()
    zeroed[:, 2:6] = 0
    predictor = bench.model.predictor
    for name, signals, derive in [("whole", ecgs, True), ("zeroed", zeroed, False), ("zeroed", zeroed, True)]:
        bench.model.predictor = replace(
            predictor, contract=predictor.contract | {"derive_limb_leads": derive}
        )
        risks = bench.model.score_ingested(bench.made(signals)).filter(like="risk_")
        print(
            f"Macro AUROC, III to aVF {name}, derive_limb_leads {derive}: {roc_auc_score(labels, risks):.4f}"
        )
    bench.model.predictor = predictor


def cost(bench, ecgs):
    for size, repeats in ((len(ecgs), 3), (1, 30)):
        folder = bench.made(ecgs[:size])
        for score, others in ((Model.score_ingested, ()), (Model.score_checked, (bench.contract, None))):
            took_s = min(
                timeit.repeat(
                    partial(score, bench.model, folder, *others),
                    timer=time.process_time,
                    number=1,
                    repeat=repeats,
                )
            )
            print(f"{score.__name__}, {size:,} at once: {1000 * took_s / size:.2f} CPU ms an ECG")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--chapman", type=Path, required=True)
    parser.add_argument("--rhythms", type=Path, help="a folder that holds vfdb")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    with TemporaryDirectory() as scratch, using(Pool(cores=1)):
        bench = Bench(arguments.workspace, Path(scratch))
        ingested = arguments.workspace / "data/ecg/ingest"
        records = pd.read_parquet(arguments.workspace / "data/ecg/labels/records.parquet")
        records = records.query("split == 'test'").set_index("record_id")
        batches = records_from_ingested(ingested, bench.model.predictor.contract, set(records["patient_id"]))
        signals = {record.record_id: record.signal for batch in batches for record in batch}
        ecgs, codes = np.array([signals[name] for name in records.index]), records["findings"].str.join(" ")
        ages, paced = records["age"].to_numpy(), codes.str.contains("PACE").to_numpy()
        ordinary = (ages >= 18) & ~paced
        bench.verdicts("Adults who are not paced", bench.made(ecgs[ordinary], age=ages[ordinary]))
        bench.verdicts("Paced", bench.made(ecgs[paced]))
        log_gains = bench.verdicts("All", bench.made(ecgs, age=ages))["log_gain"].to_numpy()
        chapman = bench.verdicts("Chapman", bench.read(arguments.chapman, "challenge-2021"))
        for name, places in SWAPS.items():
            bench.verdicts(f"Swapped: {name}", bench.made([rewired(ecg, places) for ecg in ecgs]))
        for gain in (2, 0.5, -1):
            bench.verdicts(f"Gain {gain}", bench.made(ecgs * gain))
        spoilt_in_part(bench, ecgs[ordinary][:500], rng)
        high_passed(bench, ecgs)
        for rate_hz in (100, 500):
            made = pd.DataFrame(item for _ in range(10) for item in non_ecgs(rng, rate_hz).items())
            for is_wave, kind in made.groupby(made[0].str.contains("wave|sweep")):
                name = f"{'Waves' if is_wave else 'Noise and hum'} at {rate_hz} Hz"
                bench.verdicts(name, bench.made(kind[1].tolist(), rate_hz=rate_hz))
        if arguments.rhythms:
            for rhythm, signals in ventricular(arguments.rhythms / "vfdb", Path(scratch), rng).items():
                bench.verdicts(rhythm.capitalize(), bench.made(signals))
        labels = records["labels"].str.join("|").str.get_dummies()[bench.model.predictor.labels]
        groups = {"ECGs": slice(None), "normal": labels["NORM"] == 1, "hypertrophic": labels["HYP"] == 1}
        for name, members in groups.items():
            refusals(name, log_gains[members], rng)
        refusals("of Chapman", chapman["log_gain"].to_numpy(), rng)
        for patients in (8, 4, 3, 1):
            refusals("ECGs", log_gains, rng, patients)
        zero_filled(bench, ecgs[labels.any(axis=1)], labels[labels.any(axis=1)])
        cost(bench, ecgs)


if __name__ == "__main__":
    main()
