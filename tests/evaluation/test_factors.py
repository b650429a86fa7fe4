from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.ecg.exports import write_signals
from wardflow.config.corex import Corex
from wardflow.config.document import parse_params
from wardflow.core.files import hash_tree, read_json
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace
from wardflow.ecg.models.factors import fit_ecg_factors
from wardflow.ecg.signals import RECORD_COLUMNS, Signals, encode
from wardflow.icu.grid import Grid, GridSpec, TaskSpec, Variable, offsets_of, write_grid, write_spec
from wardflow.icu.models.factor_scores import IcuFactors
from wardflow.icu.models.factors import fit_icu_factors, spread_rows
from wardflow.reports.factors import sections
from wardflow.reports.page import Chapter, render_page
from wardflow.tasks.engine.stage import Run
from wardflow.tasks.table import stage_table

pytestmark = pytest.mark.slow

QUICK = {"resamples": 3, "max_factors": 4}
# Values go together by letter, and tests are ordered together by digit.
NAMES = ["a1", "a2", "a3", "a4", "b1", "b2", "b3", "b4", "<img src=x>$rare$"]
SPEC = GridSpec(tuple(Variable(name, "lab", "1", -99, 99) for name in NAMES), (), TaskSpec("sepsis", True))


def make_grid(split, count, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 40, count)
    stay = np.repeat(np.arange(count), lengths)
    hidden = rng.standard_normal((count, 2))
    values = hidden[stay][:, [0, 0, 0, 0, 1, 1, 1, 1, 1]] + 0.5 * rng.standard_normal((len(stay), 9))
    seen = (rng.random((len(stay), 2)) < 0.5)[:, [0, 0, 1, 1, 0, 0, 1, 1, 0]] & (
        rng.random(values.shape) < 0.9
    )
    seen[stay >= 5, -1] = False
    ids = [f"secret-{split}-{number}" for number in range(count)]
    label = pd.array(hidden[:, 0] > 0.5, dtype="Int8")
    stays = pd.DataFrame(
        {"stay_id": ids, "patient_id": ids, "split": split, "label": label, "onset_hour": np.nan}
    )
    offsets = offsets_of(lengths)
    return Grid(
        SPEC,
        stays,
        offsets,
        hour=(np.arange(len(stay)) - offsets[stay]).astype(np.int32),
        values=np.where(seen, values, np.nan).astype(np.float32),
        reasons=(~seen).astype(np.uint8),
        counts=seen.astype(np.uint8),
        labels=np.zeros(len(stay), np.int8),
        predict=np.ones(len(stay), bool),
    )


def store_grids(folder, *grids):
    folder.mkdir(parents=True)
    write_spec(folder, SPEC)
    for number, grid in enumerate(grids):
        write_grid(folder, f"{grid.stays['split'][0]}-{number}", grid)
    return folder


def store_ecgs(folder, counts, test_seed=1, flat=False):
    """The QRS of the limb leads and the T wave of the chest leads each have a size of their own."""
    splits = np.repeat(["train", "validation", "test"], counts)
    phase = (np.arange(600) + 40) % 90 - 40
    qrs, t_wave = np.exp(-((phase / 2) ** 2)), np.exp(-(((phase - 27) / 6) ** 2))
    samples, labels = [], []
    for number, split in enumerate(splits):
        rng = np.random.default_rng([number, test_seed if split == "test" else 0])
        tall, inverted = rng.uniform(0.8, 2), rng.uniform(-0.3, 0.3)
        ecg = np.repeat([tall * qrs, qrs + inverted * t_wave], 6, axis=0) + rng.normal(0, 0.01, (12, 600))
        ecg[7] = np.nan if number % 9 == 0 else ecg[7]
        samples.append(encode(ecg * (not flat)))
        labels.append([tall > 1.4, number == 0])
    ids = [f"secret-{number:03}" for number in range(len(splits))]
    records = pd.DataFrame({"record_id": ids, "patient_id": ids, "split": splits}).reindex(
        columns=RECORD_COLUMNS
    )
    write_signals(folder, records, samples, ["HYP", "RARE"], labels, {})
    return folder


def run_stage(branch, root, source):
    source_format = {"icu": "sepsis-2019", "ecg": "files"}[branch]
    params = parse_params({branch: {"source": {"format": source_format, "path": "x"}, "corex": QUICK}})
    run = Run.of(Workspace(root), stage_table(params), f"{branch}_corex", params, Store(root / "store"))
    run.out.mkdir(parents=True)
    run.stage.step.function(replace(run, inputs=dict.fromkeys(run.inputs, source)))
    return run.out


def icu_outputs(root, test_seed):
    grids = (
        make_grid("train", 90),
        make_grid("validation", 40, 1),
        make_grid("test", 20 + test_seed, test_seed),
    )
    return run_stage("icu", root, store_grids(root / "grid", *grids))


def ecg_outputs(root, test_seed):
    return run_stage("ecg", root, store_ecgs(root / "signals", [45, 10, 3 + test_seed], test_seed))


@pytest.fixture(scope="module")
def icu(tmp_path_factory):
    return icu_outputs(tmp_path_factory.mktemp("icu"), 2)


@pytest.fixture(scope="module")
def ecg(tmp_path_factory):
    return ecg_outputs(tmp_path_factory.mktemp("ecg"), 2)


def fits(folder):
    return read_json(folder / "summary.json")["fits"]


def groups(fit):
    return sorted(sorted(factor["variables"]) for factor in fit["factors"])


def test_values_and_ordering_habits_each_show_their_own_groups(icu):
    values, masks = fits(icu).values()
    assert groups(values) == [NAMES[:4], NAMES[4:8]]
    assert groups(masks) == [["a1", "a2", "b1", "b2"], ["a3", "a4", "b3", "b4"]]
    assert all(factor["stability"]["value"] == 1 for factor in values["factors"] + masks["factors"])
    assert values["map"]["factors"] == [0] * 4 + [1] * 4
    percent = np.array(values["map"]["percent"])
    assert percent[:4, :4].min() > 60 > 30 > np.abs(percent[:4, 4:]).max()


def test_association_is_the_auroc_of_each_stays_mean_score(icu):
    grid = make_grid("train", 90)
    rows = spread_rows(grid)
    means = pd.DataFrame(IcuFactors(icu).features(grid, rows).matrix).groupby(grid.stay_of_row[rows]).mean()
    reported = [factor["auroc"]["sepsis"]["value"] for fit in fits(icu).values() for factor in fit["factors"]]
    expected = [roc_auc_score(grid.stays["label"].astype(int), means[column]) for column in means]
    np.testing.assert_allclose(reported, expected, atol=1e-3)
    assert max(reported) > 0.95


def test_hours_from_the_onset_on_do_not_count_towards_the_association(tmp_path):
    grid = make_grid("train", 200)
    grid.stays["label"] = pd.array(np.arange(200) % 2, dtype="Int8")
    grid.stays["onset_hour"] = np.where(np.arange(200) % 2, 5, np.nan)
    grid.values[grid.hour >= grid.stays["onset_hour"].to_numpy()[grid.stay_of_row], :4] += 9
    summary = fit_icu_factors(store_grids(tmp_path / "grid", grid), Corex(n_factors=2, **QUICK), 0, tmp_path)
    assert all(abs(f["auroc"]["sepsis"]["value"] - 0.5) < 0.2 for f in summary["fits"]["values"]["factors"])


def test_summaries_name_nobody_and_leave_out_what_few_patients_have(icu, ecg):
    assert all(fit["left_out"] == NAMES[-1:] for fit in fits(icu).values())
    assert list(fits(ecg)["beats"]["factors"][0]["auroc"]) == ["HYP"]
    assert not any(b"secret" in path.read_bytes() for folder in (icu, ecg) for path in folder.rglob("*.*"))


def test_test_patients_change_no_byte(icu, ecg, tmp_path):
    assert hash_tree(icu_outputs(tmp_path, 3)) == hash_tree(icu)
    assert hash_tree(ecg_outputs(tmp_path, 3)) == hash_tree(ecg)


def test_every_training_patient_is_fitted_when_only_a_sample_is_held(tmp_path):
    grid = make_grid("train", 150)
    folder = store_grids(tmp_path / "grid", grid.take(np.arange(60)), grid.take(np.arange(60, 150)))
    capped, whole = (
        fit_icu_factors(folder, Corex(n_factors=2, max_patients=most, **QUICK), 0, tmp_path)["fits"]["values"]
        for most in (50, 500)
    )
    assert (capped["patients"], capped["sample_patients"]) == (150, 50)
    assert capped["total_correlation"] == whole["total_correlation"]


def test_scores_are_causal_and_the_same_alone(icu):
    factors, grid = IcuFactors(icu), make_grid("test", 12, 5)
    together = factors.features(grid, np.arange(len(grid.hour)))
    assert together.matrix.shape == (len(grid.hour), len(together.names)) == (len(grid.hour), 4)
    assert np.isfinite(together.matrix).all()
    stay = int(grid.lengths[1:].argmax()) + 1
    alone = grid.take(np.array([stay]))
    alone = replace(alone, values=np.where(alone.hour[:, None] < 6, alone.values, np.float32(50)))
    expected = together.matrix[grid.offsets[stay] :][:6]
    np.testing.assert_allclose(factors.features(alone, np.arange(6)).matrix, expected, atol=1e-6)
    assert factors.features(grid, np.arange(0)).matrix.shape == (0, 4)


def test_beat_factors_are_named_by_wave_and_lead(ecg):
    factors = {factor["name"].partition(" (")[0]: factor for factor in fits(ecg)["beats"]["factors"][:2]}
    assert set(factors) == {"T in V1, V2, V3, V4, V5, V6", "QRS in I, II, III, aVR, aVL, aVF"}
    assert factors["QRS in I, II, III, aVR, aVL, aVF"]["auroc"]["HYP"]["value"] > 0.95


@pytest.mark.parametrize("count", [0, 1, 10, 11, 14])
def test_tiny_cohorts_without_validation_patients_give_a_fit_or_a_reason(count, tmp_path):
    grids = store_grids(tmp_path / "grid", *([make_grid("train", count)] if count else []))
    signals = Signals(store_ecgs(tmp_path / "signals", [count, 0, 1]))
    for summary in (
        fit_icu_factors(grids, Corex(**QUICK), 0, tmp_path),
        fit_ecg_factors(signals, Corex(resamples=2, max_factors=2), 0, tmp_path),
    ):
        assert all(section.blocks for section in sections(summary))
        if count != 11:
            assert all(("skipped" in fit) == (count < 11) for fit in summary["fits"].values())
    assert len(IcuFactors(tmp_path).features(make_grid("test", 2), np.arange(2)).matrix) == 2


def test_ecgs_without_beats_are_no_crash(tmp_path):
    signals = Signals(store_ecgs(tmp_path, [15, 2, 2], flat=True))
    assert "skipped" in fit_ecg_factors(signals, Corex(), 0, tmp_path)["fits"]["beats"]


def test_the_report_shows_every_fit_and_its_caution(icu, ecg, tmp_path, open_page):
    chapters = [Chapter("Model", sections(read_json(folder / "summary.json"))) for folder in (icu, ecg)]
    (tmp_path / "report.html").write_text(render_page("Factors", chapters), encoding="utf-8")
    page = open_page(tmp_path / "report.html")
    text = page.text_content("body")
    assert text.count("not missing at random") == 3
    assert NAMES[-1] in text
    assert all(
        factor["name"] in text for fit in (fits(icu) | fits(ecg)).values() for factor in fit["factors"]
    )
    assert (
        page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth > 0)")
        == [True] * 4
    )
