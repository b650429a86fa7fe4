import copy
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import torch
import wfdb
from sklearn.metrics import roc_auc_score

from tests.ecg.exports import write_signals
from wardflow.core.errors import DataRefused
from wardflow.core.files import hash_tree, read_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.store import Store
from wardflow.ecg.config import EcgContract, EcgData
from wardflow.ecg.data import dipole
from wardflow.ecg.models.beat_autoencoders import BeatAutoencoders
from wardflow.ecg.models.config import EcgModels
from wardflow.ecg.models.evaluation import evaluate
from wardflow.ecg.models.predictor import SCORING, Predictor, computing
from wardflow.ecg.models.train_autoencoders import train_autoencoders
from wardflow.ecg.models.train_predictor import train_predictor
from wardflow.ecg.report import morphs as ecg_morphs
from wardflow.ecg.report.sections import results_section
from wardflow.ecg.scoring.checks.contract import InputContract
from wardflow.ecg.scoring.model import Model
from wardflow.ecg.scoring.patient_morphs import explain_signal
from wardflow.ecg.signals import Signals, encode, write_index
from wardflow.ecg.sources.stored import ingest_for_scoring
from wardflow.methods.ecgnet.estimator import ECGNet
from wardflow.reports.page import Chapter, render_page
from wardflow.waveforms.channels import LEADS

RARE = "<b>rare</b> $1"
CONFIG = EcgModels(
    predictor={"epochs": 12, "width": 12}, drvae={"latents": 8, "betas": [10], "epochs": 2, "morphs": 1}
)
QUICK = EcgModels(
    predictor={"epochs": 1, "width": 4}, drvae={"latents": 3, "betas": [10], "epochs": 1, "morphs": 0}
)
UNCHECKED = InputContract(list(LEADS), None, None, None)
FILES = EcgData(source={"format": "files", "path": "."})


def make_store(folder, sizes, test_seed=2, spoil=lambda signal: signal):
    """Made-up ECGs with two common labels, and one that only five training patients have."""
    rows, signals, labels = [], [], []
    for split, size, seed in zip(("train", "validation", "test"), sizes, (0, 1, test_seed), strict=True):
        rng = np.random.default_rng(seed)
        for number in range(size):
            present = rng.random(2) < (0.5, 0.35)
            waves = dipole.heart(np.array(["WIDE_QRS", "HIGH_VOLTAGE"])[present].tolist(), rng)
            signals.append(encode(spoil(dipole.record(waves, rng.choice([6, 10]), 100, rng))))
            labels.append([*present, split == "train" and number < 5])
            name = f"id{number:03d}{split}"
            rows.append({"record_id": name, "patient_id": name, "split": split, "age": rng.uniform(30, 90)})
    records = pd.DataFrame(rows).assign(time=pd.NaT, sex="female", site=None)
    contract = EcgContract().model_dump(mode="json")
    write_signals(folder, records, signals, ["WIDE_QRS", "HIGH_VOLTAGE", RARE], labels, contract)
    return Signals(folder)


def train(root, signals, config):
    models, out = root / "models", root / "evaluate"
    out.mkdir()
    with computing(SCORING):
        store = Store(root / "store")
        train_predictor(signals, config.predictor, models / "predictor", store, seed=0, device="cpu")
        predictor = Predictor.load(models / "predictor")
        train_autoencoders(signals, predictor, config.drvae, models / "drvae", seed=0)
        evaluate(signals, predictor, BeatAutoencoders.load(models / "drvae", predictor), out, seed=0)
    return {
        path.parent.name: read_json(path) for path in (*models.glob("*/summary.json"), out / "summary.json")
    }


def page(results):
    test = results["evaluate"]
    sections = [results_section(results), *ecg_morphs.sections(results["drvae"], test["reconstruction"])]
    return render_page("ECG", [Chapter("ECG", sections)])


def score(model, path):
    with TemporaryDirectory() as folder:
        ingest_for_scoring(path, FILES, Path(folder), Forgotten())
        return model.score_ingested(Path(folder))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    signals = make_store(root / "signals", (160, 50, 50))
    return root, signals, train(root, signals, CONFIG)


def test_the_headline_is_the_stored_predictions_auroc(study):
    root, _, results = study
    table = pd.read_parquet(root / "evaluate" / "predictions.parquet")
    each = [roc_auc_score(table[f"label_{x}"], table[f"risk_{x}"]) for x in ("WIDE_QRS", "HIGH_VOLTAGE")]
    assert results["evaluate"]["headline"]["macro_auroc"] == pytest.approx(np.mean(each))
    assert np.mean(each) > 0.85
    assert results["predictor"]["uncalibrated"] == [RARE]
    assert table[f"risk_{RARE}"].between(0, 0.5).all()


def test_the_morph_widens_the_qrs_and_is_scored_by_the_registered_predictor(study):
    root, signals, results = study
    (morph,) = results["drvae"]["morphs"]
    low, high = morph["drvae"]["low"], morph["drvae"]["high"]
    assert morph["label"] == "WIDE_QRS"
    assert high["qrs_ms"] > low["qrs_ms"] + 5
    assert high["witness_risk"] > low["witness_risk"] + 0.3
    assert morph["following"] == "followed"
    predictor = Model(root / "models").predictor
    model = BeatAutoencoders.load(root / "models" / "drvae", predictor).model
    rows = torch.randn(2, 1202, generator=torch.Generator().manual_seed(0)) / 10
    np.testing.assert_allclose(model(rows).sigmoid(), predictor.risks(model.strips(rows).numpy()), atol=1e-5)
    assert not any(name in str(results) for name in signals.records["record_id"])


def write_files(folder, signals):
    for name, signal in signals.items():
        steps = np.nan_to_num(np.rint(signal.T * 1000), nan=-32768).astype(np.int16)
        scale = {"fmt": ["16"] * 12, "adc_gain": [1000] * 12, "baseline": [0] * 12}
        wfdb.wrsamp(name, 100, ["mV"] * 12, list(LEADS), d_signal=steps, write_dir=str(folder), **scale)


def explained(model, path):
    with TemporaryDirectory() as folder:
        ingest_for_scoring(path, FILES, Path(folder), Forgotten())
        return render_page("ECG", model.explain(Path(folder), UNCHECKED, FILES))


def test_the_slider_runs_from_the_ecgs_own_beat_to_a_wide_qrs(study, tmp_path, open_page):
    rng = np.random.default_rng(7)
    signal = dipole.record(dipole.heart([], rng), 10, 100, rng)
    signal[8] = signal[:, 100:130] = np.nan
    write_files(tmp_path, {"narrow": signal, "flat": np.zeros((12, 900))})
    model = Model(study[0] / "models")
    (tmp_path / "page.html").write_text(explained(model, tmp_path), encoding="utf-8")
    shown = open_page(tmp_path / "page.html")
    risk = score(model, tmp_path / "narrow.hea")["risk_WIDE_QRS"].item()
    assert f"{risk:.1%}" in shown.inner_text("section") or risk < 0.001
    assert "lead V3 is not usable" in shown.inner_text("section .note")
    assert f"want of validation patients: {RARE}. Such a figure ranks" in shown.inner_text("section")
    assert "flat was not scored" in shown.inner_text("body")
    assert f"What moves {RARE}" in shown.inner_text("body")
    morph = shown.locator(".morph", has=shown.get_by_label("Risk of WIDE_QRS"))
    slider, line = morph.locator("input"), morph.locator("g[data-frame]:visible .tracing")
    assert line.get_attribute("d") == morph.locator("svg > .tracing").get_attribute("d")
    opinion = shown.locator("section", has=morph).inner_text()
    assert "follows this morph. Its risk of WIDE_QRS goes" in opinion and "Not confirmed" not in opinion
    risks, widths, lines = [], [], set()
    slider.press("Home")
    for _ in range(int(slider.get_attribute("max")) + 1):
        readout = morph.locator(".readout:visible").inner_text()
        risks.append(float(re.search(r"([\d.]+)%", readout)[1]))
        widths.append(int(re.search(r"QRS (\d+) ms", readout)[1]))
        lines.add(line.get_attribute("d"))
        slider.press("ArrowRight")
    assert risks == sorted(risks)
    assert risks[-1] > risks[0] + 40
    assert widths[-1] > widths[0]
    assert len(lines) == len(risks) > 3
    with pytest.raises(DataRefused, match="No ECG there can be explained"):
        explained(model, tmp_path / "flat.hea")


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_slider_is_marked_if_the_second_predictor_disagrees_or_is_absent(
    study, tmp_path, monkeypatch, is_stored
):
    monkeypatch.setattr("wardflow.ecg.scoring.patient_morphs.MAX_SLIDERS", 1)
    folder, rng = shutil.copytree(study[0] / "models" / "drvae", tmp_path / "drvae"), np.random.default_rng(7)
    contrary = ECGNet.load(folder / "witness")
    shutil.rmtree(folder / "witness")
    if is_stored:
        contrary.network_.head.weight.neg_()
        contrary.save(folder / "witness")
    predictor = Predictor.load(study[0] / "models" / "predictor")
    signal = dipole.record(dipole.heart(["WIDE_QRS"], rng), 10, 100, rng)
    _, slider = explain_signal(signal, predictor, BeatAutoencoders.load(folder, predictor), None)
    (mark,) = (block for block in slider.blocks if "Not confirmed" in block)
    assert ("does not follow this morph" if is_stored else "holds no second predictor") in mark


def test_noise_is_not_explained_and_an_ecg_without_a_usual_beat_gets_no_slider(study, tmp_path, monkeypatch):
    monkeypatch.setattr("wardflow.ecg.scoring.patient_morphs.representative_beat", lambda signal: None)
    rng = np.random.default_rng(0)
    ecgs = {f"ecg{n}": dipole.record(dipole.heart([], rng), 6, 100, rng) for n in range(4)}
    write_files(tmp_path, {"a_noise": rng.normal(0, 0.3, (12, 600)), **ecgs})
    html = explained(Model(study[0] / "models"), tmp_path)
    assert "ECG a_noise" not in html and "a_noise was not scored" in html
    assert html.count("no usual beat to morph") == 3
    assert "Only the first 3 ECGs" in html


def test_another_choice_of_labels_reuses_the_network_of_the_findings(tmp_path):
    findings = make_store(tmp_path, (30, 4, 0))
    records, store = pd.read_parquet(tmp_path / "records.parquet"), Store(tmp_path / "store")
    trunks = []
    for column in (0, 1):
        name, labels = findings.label_names[column], findings.labels[:, [column]]
        records["findings_only"] = records["record_id"] == f"id00{column}train"
        write_index(
            tmp_path, records, [name], labels, findings.contract, findings.label_names, findings.labels
        )
        train_predictor(Signals(tmp_path), QUICK.predictor, tmp_path / name, store, seed=0, device="cpu")
        predictor = Predictor.load(tmp_path / name)
        assert predictor.labels == [name]
        trunks.append(predictor.net.network_.trunk.state_dict())
    torch.testing.assert_close(*trunks, atol=0, rtol=0)
    assert len(list((tmp_path / "store").glob("*/content"))) == 1 + len(QUICK.predictor.lead_sets)


def test_files_score_as_in_evaluation_alone_or_together(study, tmp_path):
    root, signals, _ = study
    positions = signals.indices("test")[:4]
    names = signals.records["record_id"].iloc[positions].tolist()
    write_files(tmp_path, {name: signals[p] for name, p in zip(names, positions, strict=True)})
    write_files(tmp_path, {"flat": np.zeros((12, 900))})
    shutil.copy(tmp_path / "flat.dat", tmp_path / "broken.hea")
    model = Model(root / "models")
    scores = score(model, tmp_path).set_index("record_id")
    risks = scores.drop(columns="not_scored")
    evaluated = pd.read_parquet(root / "evaluate" / "predictions.parquet").set_index("record_id")
    np.testing.assert_allclose(risks.loc[names], evaluated.loc[names, risks.columns], atol=1e-5, rtol=0)
    assert set(scores["not_scored"].dropna().index) == {"flat", "broken"}
    assert risks.loc[["flat", "broken"]].isna().all(axis=None)
    alone = score(model, tmp_path / f"{names[2]}.hea").set_index("record_id")
    pd.testing.assert_frame_equal(alone, scores.loc[[names[2]]], atol=1e-5, rtol=0)


def test_the_report_opens_and_marks_morphs_that_the_second_predictor_does_not_follow(
    study, tmp_path, open_page
):
    results = copy.deepcopy(study[2])
    (morph,) = results["drvae"]["morphs"]
    del morph["following"]  # as 0.1.0 stored it
    cases = {  # both predictors' risks at the low end, and at the high
        "weak": ((0.05, 0.02), (0.9, 0.26), "no"),
        "half": ((0.25, 0.5), (0.75, 0.75), "yes"),
        "always high": ((0.05, 0.9), (0.9, 0.95), "no"),
        "contrary": ((0.05, 0.9), (0.9, 0.05), "no"),
        "<i>stuck</i>": ((0.01, 0.01), (0.08, 0.5), "cannot tell"),
    }
    results["drvae"]["morphs"] = [copy.deepcopy(morph) | {"label": label} for label in cases]
    for each in results["drvae"]["morphs"]:
        for end, (risk, witness_risk) in zip(("low", "high"), cases[each["label"]], strict=False):
            each["drvae"][end] |= {"risk": risk, "witness_risk": witness_risk}
    (tmp_path / "report.html").write_text(page(results), encoding="utf-8")
    shown = open_page(tmp_path / "report.html")
    assert shown.locator("svg.ecg-paper").count() == 2 * len(cases)
    mark = shown.locator(".note:visible", has_text="Not confirmed").inner_text()
    assert "does not follow this morph. Its risk of weak goes from 2% to 26%" in mark
    assert shown.locator("summary", has_text="The morph for").all_inner_texts() == [
        f"The morph for {label}{'' if label == 'half' else ': not confirmed'}" for label in list(cases)[1:]
    ]
    column = shown.locator("table", has_text="It follows").locator("td:nth-child(4)")
    assert column.all_inner_texts() == [follows for *_, follows in cases.values()]
    assert f"who lack it: {RARE}." in shown.inner_text("body")


def test_test_patients_change_no_byte_of_the_models(tmp_path):
    headlines = []
    for name, size, seed in (("a", 20, 2), ("b", 14, 3)):
        signals = make_store(tmp_path / name / "signals", (30, 24, size), test_seed=seed)
        headlines.append(train(tmp_path / name, signals, QUICK)["evaluate"]["headline"])
    assert hash_tree(tmp_path / "a" / "models") == hash_tree(tmp_path / "b" / "models")
    assert headlines[0] != headlines[1]


def only_v1(signal):
    return np.where(np.arange(12)[:, None] == LEADS.index("V1"), signal, np.nan)


def noise(signal):
    return np.random.default_rng(0).normal(size=signal.shape)


@pytest.mark.parametrize(
    ("sizes", "spoil", "expected"),
    [
        ((12, 0, 0), np.copy, "too small to judge"),
        ((20, 2, 1), noise, "No DR-VAE was trained"),
        ((20, 3, 12), only_v1, "by the DR-VAE"),
    ],
)
@pytest.mark.slow
def test_a_poor_archive_gets_a_report_that_says_so(tmp_path, sizes, spoil, expected):
    config = QUICK.model_copy(update={"drvae": QUICK.drvae.model_copy(update={"morphs": 1})})
    html = page(train(tmp_path, make_store(tmp_path / "signals", sizes, spoil=spoil), config))
    assert expected in html
    assert " nan" not in html
