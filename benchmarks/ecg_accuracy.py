"""The ECG branch on PTB-XL with its default settings: accuracy, the DR-VAE, time and memory.

    python benchmarks/ecg_accuracy.py PTB_XL_FOLDER [--chapman FOLDER] [--work FOLDER] [PART ...]

Folds 1-8 train, 9 validates and 10 tests. The label sets share one network, as they do in a workspace, so only
the first part that needs it trains it. With --work, a later call finds the earlier parts' results.
"""

import argparse
import resource
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import butter, sosfilt

from wardflow.config.document import parse_params
from wardflow.core.files import read_json
from wardflow.core.manifest import Source
from wardflow.core.parallel import Pool, using
from wardflow.core.store import Store
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.data.signal_store import build_signals
from wardflow.ecg.data.validate import validate
from wardflow.ecg.leads import RATE_HZ
from wardflow.ecg.models.beat_autoencoders import BeatAutoencoders
from wardflow.ecg.models.evaluation import evaluate
from wardflow.ecg.models.factors import fit_ecg_factors
from wardflow.ecg.models.metrics import macro_metrics
from wardflow.ecg.models.predictor import SCORING, Predictor, computing
from wardflow.ecg.models.recordings import Cohort
from wardflow.ecg.models.train_autoencoders import train_autoencoders
from wardflow.ecg.models.train_predictor import train_predictor
from wardflow.ecg.outcomes.cohort import write_cohort
from wardflow.ecg.outcomes.labelling import label_ingested
from wardflow.ecg.scoring.model import Model
from wardflow.ecg.signals import Signals
from wardflow.ecg.sources.ingest import ingest
from wardflow.evaluation.gate import judge_alone
from wardflow.methods.ecgnet.network import STRIP_SAMPLES
from wardflow.reports.blocks import cell
from wardflow.waveforms.channels import LEADS

LABEL_SETS = {
    "superclasses": EcgLabels(),
    "statements": EcgLabels(set="statements"),
    "averaged": EcgLabels(set="statements"),
    "rhythm": EcgLabels(set="rhythm"),
    "future": EcgLabels(future=("AFIB",)),
}
PARTS = ("superclasses", "drvae", "statements", "rhythm", "chapman", "rhythm-morphs", "future", "averaged")
AVERAGED_SEEDS = 8
PUBLISHED = {"superclasses": 0.930, "statements": 0.925, "rhythm": 0.957}
ATRIAL_FIBRILLATION = "164889003"  # SNOMED CT
COMMON_CASES = 200


class Study:
    """The stages' library calls for one label set, in a folder laid out as a workspace's data/ecg/."""

    def __init__(self, archive: Path, work: Path, name: str) -> None:
        self.archive, self.name, self.folder, self.store = archive, name, work / name, Store(work / "store")
        source, seeds = (
            {"format": "ptb-xl", "path": str(archive)},
            AVERAGED_SEEDS if name == "averaged" else 1,
        )
        self.params = parse_params({"ecg": {"source": source, "predictor": {"seeds": seeds}}})
        self.config, self.seed = self.params.ecg, self.params.seed

    @contextmanager
    def step(self, name: str) -> Iterator[Path]:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir(parents=True)
        start = time.process_time()
        yield self.folder / name
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"  [{self.name} {name}: {time.process_time() - start:.0f} CPU s; peak {peak_mb:,.0f} MB]")

    def signals(self) -> Signals:
        if not (self.folder / "signals" / "summary.json").exists():
            labels, contract = LABEL_SETS[self.name], self.config.contract
            with self.step("ingest") as ingested:
                ingest(Source.scan(self.archive), "ptb-xl", labels, ingested, self.store)
            with self.step("validate") as valid:
                validate(ingested, valid, valid, self.store, contract)
            with self.step("labels") as labelled:
                rules: Any = {"labels": labels, "contract": contract, "split": self.params.split}
                write_cohort(ingested, valid, labelled, labelled, format="ptb-xl", **rules)
            with self.step("signals") as out:
                build_signals(labelled, contract, out)
        return Signals(self.folder / "signals")

    def predictor(self) -> Predictor:
        if not (self.folder / "predictor" / "summary.json").exists():
            signals = self.signals()
            with self.step("predictor") as out:
                train_predictor(signals, self.config.predictor, out, self.store, seed=self.seed, device="cpu")
        return Predictor.load(self.folder / "predictor")

    def autoencoders(self) -> BeatAutoencoders | None:
        predictor = self.predictor()
        with self.step("drvae") as out:
            train_autoencoders(self.signals(), predictor, self.config.drvae, out, self.seed)
        return BeatAutoencoders.load(out, predictor)

    def evaluate(self, autoencoders: BeatAutoencoders | None = None) -> dict[str, Any]:
        predictor = self.predictor()
        with self.step("evaluate") as out:
            evaluate(self.signals(), predictor, autoencoders, out, self.seed)
        return read_json(out / "summary.json")


def accuracy(study: Study) -> None:
    test = study.evaluate()
    validation = read_json(study.folder / "predictor" / "summary.json")["validation"]["auroc"]
    print(f"{study.name}: {len(test['labels'])} labels, {test['records']:,} test ECGs")
    print(f"  macro AUROC {cell(test['macro']['auroc'], 4)}; fold 9 {cell(validation['value'], 4)}")
    print(f"  published {cell(PUBLISHED.get(study.name))}")
    away_from_home(study)
    rows = pd.read_parquet(study.folder / "evaluate" / "predictions.parquet")
    for finding in judge_alone(rows, study.config.gate, test["headline"]):
        print(
            f"  gate: {finding.criterion}: {'passed' if finding.passed else 'FAILED'}, {cell(finding.value)}"
        )


def away_from_home(study: Study) -> None:
    """The test ECGs as monitors and wearables record them, through the predictor that scoring uses."""
    predictor, test = study.predictor(), Cohort.of(study.signals(), "test")
    clean = test.crops(np.arange(len(test)), np.zeros(len(test), dtype=np.intp), STRIP_SAMPLES)
    forms = {"12 leads": clean}
    for order in (1, 2, 4):
        passed = sosfilt(butter(order, 0.67, "highpass", fs=RATE_HZ, output="sos"), np.nan_to_num(clean))
        forms[f"causal 0.67 Hz high-pass of order {order}"] = (passed + 0 * clean).astype(np.float32)
    for leads in predictor.lead_sets:
        forms[", ".join(leads)] = np.where(np.isin(LEADS, leads)[:, None], clean, np.nan)
    common = test.labels.sum(axis=0) >= COMMON_CASES
    for name, signals in forms.items():
        risks = predictor.risks(signals)
        scored = ~np.isnan(risks[:, 0])
        truth, risks, patients = test.labels[scored], risks[scored], test.patients[scored]
        ratios = (truth.sum(axis=0) / risks.sum(axis=0))[common]
        print(
            f"  {name}: macro AUROC {cell(macro_metrics(truth, risks, patients, study.seed)['auroc'], 4)};",
            f"cases over expected {ratios.min():.2f} to {ratios.max():.2f}" if common.any() else "",
        )


def future(study: Study) -> None:
    accuracy(study)
    signals = study.signals()
    for split in ("train", "validation", "test"):
        rows = signals.indices(split)
        cases = signals.records["patient_id"].iloc[rows[signals.labels[rows, 0] == 1]]
        print(f"  {split}: {len(rows)} ECGs; {len(cases)} of {cases.nunique()} patients precede fibrillation")
    test = signals.indices("test")
    ages, patients = signals.records[["age"]].to_numpy()[test], signals.records["patient_id"].iloc[test]
    print("  age alone:", cell(macro_metrics(signals.labels[test], ages, patients, study.seed)["auroc"]))


def drvae(study: Study) -> None:
    errors = study.evaluate(study.autoencoders())["reconstruction"]
    for name in ("drvae", "plain", "ppca"):
        own, plain = errors[name], errors["plain"]
        shares = (
            f"{k} {own[k]:.5f} ({own[k] / plain[k]:.2f} of plain)" for k in ("generative", "discriminative")
        )
        print(f"{name}: {', '.join(shares)}, AUROC {cell(own['auroc']['value'])}")
    morphs(study)
    with study.step("corex") as out:
        fit_ecg_factors(study.signals(), study.config.corex, study.seed, out)


def morphs(study: Study) -> None:
    summary = read_json(study.folder / "drvae" / "summary.json")
    print(f"{study.name} morphs, beta {summary['beta']:g}, from the low end to the high")
    for morph in summary["morphs"]:
        ends = [morph["drvae"]["low"], morph["drvae"]["high"]]
        measures = {
            **{
                k: [e[k] for e in ends]
                for k in ("risk", "witness_risk", "heart_rate_bpm", "irregularity", "qrs_ms")
            },
            "naive witness_risk": [morph["naive"][end]["witness_risk"] for end in ("low", "high")],
            "S in V1 + R in V5": [end["r_mv"]["V5"] - end["s_mv"]["V1"] for end in ends],
            **{f"{key} in V5": [end[key]["V5"] for end in ends] for key in ("st_mv", "t_mv")},
        }
        print(f"  {morph['label']}:", "; ".join(f"{k} {a:.2f} to {b:.2f}" for k, (a, b) in measures.items()))


def chapman(study: Study, archive: Path) -> None:
    """PTB-XL's rhythm model, unchanged, on another country's ECGs. Flutter counts as no fibrillation."""
    study.predictor()
    with study.step("chapman") as out:
        ingest(Source.scan(archive), "challenge-2021", EcgLabels(), out, study.store)
        scores = Model(study.folder).score_ingested(out)
    rows = scores.merge(label_ingested(out, EcgLabels(), "challenge-2021"), on="record_id").dropna(
        subset=["risk_AFIB", "labels"]
    )
    truth = np.array([[ATRIAL_FIBRILLATION in codes] for codes in rows["labels"]], dtype=float)
    auroc = macro_metrics(truth, rows[["risk_AFIB"]].to_numpy(), rows["record_id"], study.seed)["auroc"]
    print(
        f"chapman: AUROC {cell(auroc)}; {truth.sum():.0f} cases in {len(rows)} scored of {len(scores)} ECGs"
    )


def run(part: str, archive: Path, work: Path, chapman_archive: Path | None) -> None:
    if part == "drvae":
        drvae(Study(archive, work, "superclasses"))
    elif part == "rhythm-morphs":
        Study(archive, work, "rhythm").autoencoders()
        morphs(Study(archive, work, "rhythm"))
    elif part == "future":
        future(Study(archive, work, part))
    elif part != "chapman":
        accuracy(Study(archive, work, part))
    elif chapman_archive:
        chapman(Study(archive, work, "rhythm"), chapman_archive)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="PTB-XL with its two tables and records100")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all if none is named")
    parser.add_argument("--chapman", type=Path, help="Chapman-Shaoxing records with SNOMED CT codes")
    parser.add_argument("--work", type=Path, help="a folder in which to keep the stores and models")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch, computing(SCORING), using(Pool(cores=1)):
        for part in arguments.parts or PARTS:
            run(part, arguments.archive, arguments.work or Path(scratch), arguments.chapman)


if __name__ == "__main__":
    main()
