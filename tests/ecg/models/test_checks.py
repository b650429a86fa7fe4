"""Faults are planted in real ECGs of test patients, so what each caution should say is known."""

import shutil
from itertools import count

import numpy as np
import pandas as pd
import pytest
from scipy.signal import butter, lfilter, resample_poly

from tests.ecg.faults import non_ecgs, rewired, write_ingested
from wardflow.core.errors import DataRefused
from wardflow.core.files import hash_tree, read_json, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.ecg.config import EcgData
from wardflow.ecg.data import dipole
from wardflow.ecg.scoring.checks.filtering import FILTERED
from wardflow.ecg.scoring.checks.verdicts import OLD, ONE_WAVE, PACED, PARTLY_NOISE, UNLIKE, UNREAD, YOUNG
from wardflow.ecg.scoring.model import OTHER_LEADS, Model
from wardflow.ecg.signals import Signals
from wardflow.ecg.sources import stored
from wardflow.ecg.synthetic import FAULT_PERIOD, FAULTS, write_archive
from wardflow.rhythm.sources.ingest import read_channel
from wardflow.waveforms.channels import LEADS


class Ward:
    def __init__(self, study, table, folder):
        self.model, self._folder, self._numbers = Model(study), folder, count()
        self.contract, self._signals = (
            self.model.read_contract(study / "contract"),
            Signals(study / "signals"),
        )
        table = table.set_index(table["filename_lr"].str.rpartition("/")[2])
        self._table = table.loc[self._signals.records["record_id"]].reset_index(drop=True)

    def ecgs(self, rows="strat_fold == 10 and age >= 18 and not scp_codes.str.contains('PACE')"):
        """One for each patient."""
        return self._signals.crops(self._table.query(rows).drop_duplicates("patient_id").index, 0, 1000)

    def having(self, codes, folds=(9, 10)):
        return self.ecgs(f"strat_fold in {list(folds)} and scp_codes.str.contains('{codes}')")

    def ingested(self, signals, **facts):
        return write_ingested(self._folder / str(next(self._numbers)), signals, **facts)

    def read(self, path, format):
        out = self._folder / str(next(self._numbers))
        stored.ingest_for_scoring(path, EcgData(source={"format": format, "path": "."}), out, Forgotten())
        return out

    def checked(self, folder):
        return self.model.score_checked(folder, self.contract, None)

    def score(self, signals, **facts):
        return self.checked(self.ingested(signals, **facts))


@pytest.fixture
def ward(sample_study, real_data, tmp_path):
    return Ward(sample_study, pd.read_csv(real_data("ptb-xl-sample") / "ptbxl_database.csv"), tmp_path)


def share(scores, words=""):
    return scores["caution"].str.contains(words).mean()


def test_ordinary_ecgs_keep_their_bare_risks_and_few_get_a_caution(ward):
    folder = ward.ingested(ward.ecgs())
    scores = ward.checked(folder)
    bare = ward.model.score_ingested(folder)
    pd.testing.assert_frame_equal(scores.drop(columns="caution"), bare, check_exact=True)
    assert scores["caution"].dtype == "str" and share(scores) <= 0.05
    assert (stored.reach(folder) == 0).all()


def test_a_strong_high_pass_is_named_and_a_monitors_is_not(ward):
    ecgs = np.nan_to_num(ward.ecgs()[:100])

    def named(order, cut_hz):
        passed = lfilter(*butter(order, cut_hz, "highpass", fs=100), ecgs - ecgs[:, :, :1])
        return share(ward.score(passed), FILTERED)

    assert named(2, 3) >= 0.9 and named(4, 1) >= 0.9
    assert named(1, 0.5) <= 0.03


@pytest.mark.parametrize("format", ["challenge-2021", "files"])
def test_another_countrys_ecgs_are_scored_and_their_headers_ages_are_read(ward, real_data, format):
    folder = ward.read(real_data("chapman-sample"), format)
    scores = ward.checked(folder)
    assert scores["not_scored"].count() == 1  # a header that is malformed as published
    assert share(scores) <= 0.1
    assert pd.read_parquet(folder / "records.parquet")["age"].count() > 170


@pytest.mark.parametrize(
    ("places", "words", "least"),
    [
        ("LRF", "the arm electrodes look reversed", 0.9),
        ("FLR", "right arm and left leg", 0.85),
        ("RFL", "left arm and left leg", 0.3),
        ("LFR", "look reversed", 0.95),
        ("FRL", "look reversed", 0.95),
        ("NLF", "right leg|lead II is not usable", 0.8),
        ("RNF", "right leg", 0.8),
    ],
)
def test_reversed_limb_electrodes_are_named(ward, places, words, least):
    assert share(ward.score([rewired(ecg, places) for ecg in ward.ecgs()[:120]]), words) >= least


@pytest.mark.parametrize("rate_hz", [100, 500])
def test_what_is_no_ecg_gets_no_risk_and_does_not_stop_or_move_the_rest(ward, rate_hz):
    made = non_ecgs(np.random.default_rng(0), rate_hz)
    ecgs = resample_poly(ward.ecgs()[:40], rate_hz // 100, 1, axis=2)
    folder = ward.ingested([*made.values(), *ecgs], rate_hz=rate_hz)
    scores, bare = ward.checked(folder), ward.model.score_ingested(folder).filter(like="risk_")
    junk = scores[: len(made)].set_axis(list(made))
    # Waves that are out of step at the electrodes add up to leads of less simple shapes.
    assert junk["not_scored"].notna()[~junk.index.str.contains("wave by electrode")].all()
    assert (junk["not_scored"].notna() | junk["caution"].notna()).all()
    assert scores[scores["not_scored"].notna()].filter(like="risk_").isna().all(axis=None)
    pd.testing.assert_frame_equal(scores[bare.columns][len(made) :], bare[len(made) :], check_exact=True)


def test_ugly_rhythms_keep_their_risks(ward, real_data):
    source = Source.scan(real_data("rhythms") / "cudb")
    # cu02 is annotated as ventricular tachycardia from 496 s to its end.
    wave = resample_poly(read_channel(source, "cu02.hea", 0).millivolts[497 * 250 : 507 * 250], 2, 5)
    tachycardia = np.linspace(-1, 1, 12)[:, None] * wave
    ecgs = [*ward.having("AFIB|AFLT|SVTAC|BIGU|LVOLT|3AVB", range(1, 11)), tachycardia]
    assert ward.score(ecgs)["not_scored"].isna().all()


@pytest.mark.parametrize(
    ("gain", "level"), [(2, "high"), (0.5, "low"), (10, "high"), (1000, "high"), (0.02, "low")]
)
def test_thirty_ecgs_at_the_wrong_gain_are_refused_and_fewer_are_not(ward, gain, level):
    ecgs = ward.having("NORM")[:30] * gain
    with pytest.raises(DataRefused, match=f"gain is too {level}"):
        ward.score(ecgs)
    scores = ward.score(ecgs[:29])
    assert share(scores, f"so {level} that the gain") + scores["not_scored"].notna().mean() > 0.5


def test_no_clean_draw_minority_or_single_patient_is_refused(ward):
    rng, large = np.random.default_rng(0), ward.having("LVH")
    for ecgs in (ward.ecgs(), ward.having("NORM"), large, ward.having("AFIB")):
        for _ in range(3):
            ward.score(rng.permutation(ecgs)[:30])
    ward.score([*ward.ecgs()[:16], *ward.ecgs()[16:30] * 2])
    ward.score([large[0] * 2] * 30 + list(ward.ecgs()[:5]), patient_id=["one"] * 30 + list("abcde"))
    ward.score([ward.having("NORM")[0] * 1.4] * 30, patient_id="one")


def test_the_gain_is_judged_by_ecgs_however_few_their_patients(ward):
    ecgs = ward.having("NORM")[:60]
    patients = [f"p{number}" if number < 12 else f"q{number % 3}" for number in range(60)]
    assert ward.score([*ecgs[:12] * 2, *ecgs[12:]], patient_id=patients)["not_scored"].isna().all()
    noise = np.random.default_rng(0).normal(0, 0.2, (18, 12, 1000))
    assert ward.score([*ecgs[:12] * 2, *noise])["not_scored"][:12].isna().all()
    for few in (8, 1):
        with pytest.raises(DataRefused, match="gain is too high"):
            ward.score(ecgs[:40] * 2, patient_id=[str(number % few) for number in range(40)])


@pytest.mark.parametrize(("start", "stop"), [(700, 1000), (330, 630), (500, 1000), (300, 1000)])
def test_some_seconds_of_noise_are_named_and_not_taken_for_pacing(ward, start, stop):
    ecgs = ward.ecgs()[:30]
    ecgs[..., start:stop] = np.random.default_rng(0).normal(0, 0.2, (30, 12, stop - start))
    scores = ward.score(ecgs).query("not_scored.isna()")
    assert share(scores, PARTLY_NOISE) == 1 and share(scores, PACED) < 0.05


def test_a_lead_of_noise_hum_or_pulses_is_named_and_not_taken_for_wiring(ward):
    rng, time_s, ecgs = np.random.default_rng(0), np.arange(1000) / 100, ward.ecgs()[:30]
    pulses = (time_s % 1 < 0.2) + rng.normal(0, 0.005, 1000)
    passed = lfilter(*butter(1, 0.67, "high", fs=100), pulses)
    for wave in (rng.normal(0, 0.3, (30, 1000)), 0.5 * np.sin(2 * np.pi * 16.7 * time_s), pulses, passed):
        ecgs[:, 0] = wave
        scores = ward.score(ecgs)
        assert share(scores, r"leads? I\b.* not usable") == 1 and share(scores, "reversed") == 0
    assert share(ward.score(ecgs[:, [1] * 12]), ONE_WAVE) == 1


def test_pacing_and_a_strange_signal_are_named(ward):
    assert share(ward.score(ward.having("PACE", range(1, 11))), PACED) > 0.7
    assert share(ward.score(ward.ecgs()[:60, [*range(6), 10, 7, 8, 9, 6, 11]]), UNLIKE) > 0.6


def test_unusable_leads_and_stretches_are_named(ward):
    rng = np.random.default_rng(0)
    ecg, noise = dipole.record(dipole.heart([], rng), 10, 100, rng), rng.normal(0, 0.3, (12, 1000))
    flat, noisy, gapped = ecg.copy(), ecg.copy(), ecg.copy()
    flat[7:9], noisy[10], gapped[11, :200] = 0, noise[0], np.nan
    scores = ward.score(
        [ecg, flat, noisy, gapped, np.hstack([ecg, noise, ecg]), np.hstack([noise, ecg, noise])]
    )
    said = scores["caution"].fillna("").tolist()
    assert (
        said[:2] == ["", f"leads V2, V3 are not usable; {OTHER_LEADS}"] and "lead V5 is not usable" in said[2]
    )
    assert said[3:5] == ["lead V6 is not usable in part", PARTLY_NOISE]
    assert scores["not_scored"].notna().tolist() == [False] * 5 + [True]


def test_a_new_version_derives_zeroed_limb_leads_and_an_old_one_scores_as_it_did(
    ward, sample_study, tmp_path
):
    ecgs = ward.ecgs()[:20]
    zeroed, limbs = ecgs.copy(), "leads III, aVR, aVL, aVF are not usable"
    zeroed[:, 2:6] = 0
    clean, new = ward.score(ecgs), ward.score(zeroed)
    np.testing.assert_allclose(new.filter(like="risk_"), clean.filter(like="risk_"), atol=0.005)
    assert not share(new, limbs)
    description = (
        shutil.copytree(sample_study / "predictor", tmp_path / "old" / "predictor") / "predictor.json"
    )
    content = read_json(description)
    del content["contract"]["derive_limb_leads"]
    write_json(description, content)
    ward.model = Model(tmp_path / "old")
    old, zeroed[:, 2:6] = ward.score(zeroed), np.nan
    np.testing.assert_array_equal(old.filter(like="risk_"), ward.model.predictor.risks(zeroed))
    assert share(old, limbs) == 1


def test_ages_come_from_each_formats_table(ward, real_data, tmp_path):
    sample = real_data("ptb-xl-sample")
    table = pd.read_csv(sample / "ptbxl_database.csv")[:4].assign(age=[4, 50, 300, None])
    for format, name, rows in [
        ("ptb-xl", "ptbxl_database.csv", table),
        ("files", "labels.csv", table[["filename_lr", "age"]].rename(columns={"filename_lr": "record_id"})),
    ]:
        for stem in table["filename_lr"]:
            (tmp_path / format / stem).parent.mkdir(parents=True, exist_ok=True)
            for suffix in (".hea", ".dat"):
                shutil.copy(sample / f"{stem}{suffix}", tmp_path / format / f"{stem}{suffix}")
        rows.to_csv(tmp_path / format / name, index=False)
        said = ward.checked(ward.read(tmp_path / format, format))["caution"].fillna("")
        assert [YOUNG in text for text in said] == [True, False, False, False] and OLD not in "".join(said)
        alone = ward.read(tmp_path / format / table["filename_lr"][0], format)
        assert share(ward.checked(alone), YOUNG) == 1


@pytest.mark.parametrize("format", ["ptb-xl", "challenge-2021", "files"])
def test_ages_in_any_spelling_are_checked_whatever_the_models_format(ward, real_data, tmp_path, format):
    expected = {
        **dict.fromkeys(["55", "55 years", "300", ">89", "NaN"], ""),
        **dict.fromkeys(["5", "6 months", "30 days", "005Y", "018M"], YOUNG),
        **dict.fromkeys(["104", "120"], OLD),
        **dict.fromkeys(["999", "-1", "five", "61 M"], UNREAD),
    }
    stem = real_data("ptb-xl-sample") / ward._table["filename_lr"][0]
    folder, rows = tmp_path / "export", ["record_id,patient_id,age", "twice,p,5", "twice,p,50"]
    folder.mkdir()
    shutil.copy(stem.with_suffix(".dat"), folder)
    header = stem.with_suffix(".hea").read_text()
    (folder / "twice.hea").write_text(header)
    wanted = {"twice": UNREAD}
    for number, (age, caution) in enumerate(expected.items()):
        (folder / f"header{number}.hea").write_text(f"{header}#Age: {age} Sex: F\n")
        (folder / f"table{number}.hea").write_text(header)
        rows.append(f"table{number},p{number},{age}")
        wanted |= {f"header{number}": caution, f"table{number}": caution}
    (folder / "labels.csv").write_text("\n".join(rows))
    ingested = ward.read(folder, format)
    said = ward.checked(ingested).set_index("record_id")["caution"].fillna("")
    assert said.str.extract("(the age .*)")[0].fillna("").to_dict() == wanted
    assert stored.identities(ingested).set_index("id")["patient_id"]["table3"] == "p3"


def test_a_contract_repeats_names_nobody_and_leaves_made_up_ecgs_alone(ward, tmp_path):
    write_archive(tmp_path / "archive", 2 * FAULT_PERIOD, seed=0)
    folder = ward.read(tmp_path / "archive", "files")
    patients = set(pd.read_csv(tmp_path / "archive" / "labels.csv")["patient_id"][:FAULT_PERIOD])
    for name in "ab":
        ward.model.write_contract(folder, patients, tmp_path / name)
    assert hash_tree(tmp_path / "a") == hash_tree(tmp_path / "b")
    assert not any(patient in (tmp_path / "a" / "ecg.json").read_text() for patient in patients)
    ward.contract = ward.model.read_contract(tmp_path / "a")
    scores = ward.checked(folder).sort_values("record_id")[FAULT_PERIOD:].reset_index().drop(list(FAULTS))
    # So few patients span fewer ages than the next as many do.
    assert scores["not_scored"].isna().all() and share(scores) - share(scores, "^the age") <= 0.03


def test_a_contract_of_few_patients_or_few_leads_checks_what_it_can(ward, tmp_path):
    rng = np.random.default_rng(0)
    ecgs = np.array([dipole.record(dipole.heart([], rng), 10, 100, rng) for _ in range(40)])
    ecgs[:, 1:] = np.nan
    ids = list(map(str, range(40)))
    folder = ward.ingested(ecgs, patient_id=ids, age=np.linspace(41, 68, 40))
    for patients, leads, ages in [(ids[:3], list(LEADS), None), (ids, ["I"], [40, 70])]:
        ward.model.write_contract(folder, set(patients), tmp_path / "contract")
        ward.contract = ward.model.read_contract(tmp_path / "contract")
        assert (ward.contract.leads, ward.contract.ages) == (leads, ages)
        assert ward.checked(folder)["not_scored"].isna().all()
    assert ward.score(ecgs[:3], age=[39, 70.5, 71])["caution"].fillna("").tolist() == [YOUNG, "", OLD]
    assert ward.score([]).empty
