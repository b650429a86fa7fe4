"""Who is counted, what says that a patient died, and the remedy of each refusal."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.icu.hospital import Hospital, at, event, save, stay
from wardflow.core.errors import DataRefused
from wardflow.icu.config import Icu
from wardflow.icu.data.spec import grid_spec
from wardflow.icu.outcomes import reasons
from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.sources import tables
from wardflow.icu.sources.catalog import format_of

pytestmark = pytest.mark.slow

STAYS = {"stay": "stay_id", "patient": "patient_id", "start": "intime", "end": "outtime"}
EVENTS = {"stay": "stay_id", "time": "charttime", "code": "code", "value": "value", "available": "storetime"}
MONTH = {"horizon_hours": 720}


def study_of(tmp_path, stays, columns=None, events=(), source=None, **others):
    """Each further keyword is a table: what it holds, its columns by role, and its rows."""
    rows = [event(1, "HR", 60 + n, stay=row["stay_id"]) for n, row in enumerate(stays)] + list(events)
    mapping = {
        "stays": {"holds": "stays", "name": "stays", "columns": STAYS | (columns or {}), "values": []},
        "events": {"name": "events", "columns": EVENTS},
        **{holds: {"holds": holds, "name": holds, "columns": roles} for holds, (roles, _) in others.items()},
    }
    export = save(tmp_path / "export", stays=stays, events=rows, **{k: v[1] for k, v in others.items()})
    study = Hospital(tmp_path / "study", export)
    study.section["source"] = {"format": "table", "path": str(export), "tables": mapping, **(source or {})}
    study.section["task"] = {"outcome": "table" if "outcomes" in others else "death"}
    return study.set(variables={"heart_rate": ["HR"]})


def labelled(study, **task):
    """The ingested stays under a task, without the contract's rules."""
    config = study.config
    config = config.model_copy(update={"task": IcuTask(**{"outcome": config.task.outcome} | task)})
    ((_, shard),) = tables.read_tables(study.out("ingest"))
    return format_of(config.source).labelled(shard, config).outcomes.to_pandas().set_index("stay_id")


def verdicts(study, **task):
    found = labelled(study, **task)
    return found["unknown_reason"].astype(object).fillna(found["label"]).to_dict()


def test_a_stay_is_counted_by_the_calendar_and_never_by_its_outcome(tmp_path):
    random = np.random.default_rng(0)
    start, dies_after = random.integers(0, 2400, 200), random.choice([100, 700, 800, np.nan], 200)
    stays = [
        stay(f"s{n}", hour, hour + 100, dod=None if np.isnan(later) else at(hour + later + 0.5))
        for n, (hour, later) in enumerate(zip(start, dies_after, strict=True))
    ]
    study = study_of(tmp_path, stays, {"death": "dod"}).run("ingest")
    last_hour = (pd.Timestamp("2026-06-01") - pd.Timestamp(at(0))) / pd.Timedelta(hours=1)
    assert verdicts(study, **MONTH, deaths_known_until="2026-05-31") == {
        f"s{n}": int(later < 744) if hour + 744 <= last_hour else reasons.DEATHS_NOT_YET_KNOWN
        for n, (hour, later) in enumerate(zip(start, dies_after, strict=True))
    }


def test_an_open_stay_counts_for_the_windows_that_have_closed(tmp_path):
    newest = {"young": 10, "well": 30, "ill": 30, "old well": 40, "old ill": 40}
    events = [
        event(hour, "HR", 80, stay=name) for name, last in newest.items() for hour in range(2, last + 1)
    ]
    events += [event(28.5, "HR", 150, stay=name) for name in ("ill", "old ill")]
    stays = [stay(name, end=None, dod=None) for name in newest]
    study = study_of(tmp_path, stays, {"death": "dod"}, events).run("ingest")
    rule = {"outcome": "rule", "rule": [{"variable": "heart_rate", "above": 140}], "horizon_hours": 12}
    still_open = dict.fromkeys(["young", "well", "ill"], reasons.OPEN)
    assert verdicts(study, **rule, hourly=False) == still_open | {"old well": 0, "old ill": 1}
    assert verdicts(study, horizon_hours=12, discharge_is_negative=True) == still_open | {
        "old well": 0,
        "old ill": 0,
    }
    assert set(verdicts(study).values()) == {reasons.OPEN}
    last_hour = labelled(study, **rule)["prediction_s"].dropna() / 3600
    assert last_hour.to_dict() == {"well": 18, "ill": 18, "old well": 28, "old ill": 28}


def test_every_record_of_a_death_is_read_and_a_conflict_gives_no_label(tmp_path):
    disputed, near = reasons.DEATH_DISPUTED, reasons.DEATH_NEAR_DISCHARGE
    # The admission's columns, the patient's, and the labels in hospital and at 30 days. All leave at hour 100.
    cases = {
        "flag alone": ({"flag": 1}, {}, 1, 1),
        "word alone": ({"to": "Expired"}, {}, 1, 1),
        "date alone": ({}, {"dod": at(100)[:10]}, 1, 1),
        "flag, and death next day": ({"flag": 1, "deathtime": at(123)}, {}, 1, 1),
        "home": ({"flag": 0, "to": "Home"}, {}, 0, 0),
        "died at home that evening": ({"flag": 0}, {"dod": at(108)}, 0, 1),
        "left and died on one day": ({"flag": 0}, {"dod": at(100)[:10]}, near, 1),
        "died on the window's last day": (
            {"flag": 0},
            {"dod": at(744)[:10]},
            0,
            reasons.DEATH_NEAR_WINDOW_END,
        ),
        "dead at some time": ({}, {"dead": "yes"}, reasons.DEATH_UNDATED, reasons.DEATH_UNDATED),
        "home, and dead at some time": ({"flag": 0}, {"dead": "yes"}, 0, reasons.DEATH_UNDATED),
        "columns differ": ({"flag": 1, "to": "Home"}, {}, disputed, disputed),
        "unknown word": ({"flag": "maybe"}, {}, disputed, disputed),
        "no, with a time": ({"flag": 0, "deathtime": at(100)}, {}, disputed, disputed),
        "yes, and dies later": ({"flag": 1}, {"dod": at(400)}, disputed, disputed),
        "yes, and is alive": ({"flag": 1}, {"dead": "no"}, disputed, disputed),
        "still there": ({"flag": 0, "to": "Still a patient"}, {}, reasons.OPEN, 0),
        "still there, and dead": ({"to": "Still a patient"}, {"dod": at(90)}, disputed, disputed),
        "comes back and dies": ({"flag": 0}, {}, 0, 1),
    }
    admissions = [{"id": n, "who": f"p{n}", "in": at(-5), "out": at(100)} | c[0] for n, c in cases.items()]
    admissions += [{"id": "next", "who": "pcomes back and dies", "in": at(300), "out": at(400), "flag": 1}]
    roles = {"admission": "id", "patient": "who", "start": "in", "end": "out", "death": "deathtime"}
    study = study_of(
        tmp_path,
        [stay(name, end=50) for name in cases],
        admissions=(roles | {"died": ["flag", "to"], "open": "to"}, admissions),
        patients=(
            {"patient": "who", "death": "dod", "died": "dead"},
            [{"who": f"p{n}"} | c[1] for n, c in cases.items()],
        ),
    )
    words = {"died": {"Expired": 1, "Home": 0, "Still*": 0}, "open": {"Still*": 1, "*": 0}}
    study.set(source={"tables": {"admissions": {"words": words}}}).run("ingest")
    assert verdicts(study) == {name: case[2] for name, case in cases.items()}
    assert verdicts(study, **MONTH, deaths_known_until="always") == {
        name: case[3] for name, case in cases.items()
    }


def test_the_admission_is_the_linked_one_or_else_an_inpatient_one(tmp_path):
    stays = [
        stay("linked", end=50, visit="linked short"),
        stay("inpatient", end=50),
        stay("lost", end=50, visit="x"),
    ]
    admissions = [
        {"id": f"{name} {kind}", "who": f"p{name}", "in": at(-5), "out": at(end), "ward": ward}
        for name, wards in (("linked", (1, 1)), ("inpatient", (1, 0)))
        for kind, end, ward in zip(("short", "long"), (100, 2000), wards, strict=True)
    ]
    roles = {"admission": "id", "patient": "who", "start": "in", "end": "out", "inpatient": "ward"}
    deaths = (
        {"patient": "who", "death": "dod"},
        [{"who": row["patient_id"], "dod": at(2000)} for row in stays],
    )
    study = study_of(tmp_path, stays, {"admission": "visit"}, admissions=(roles, admissions), patients=deaths)
    assert verdicts(study.run("ingest")) == {
        "linked": 0,
        "inpatient": 0,
        "lost": reasons.DEATH_NEAR_DISCHARGE,
    }


def test_a_death_after_the_as_of_date_is_not_known_yet(tmp_path):
    stays = [stay(name, end=end, flag=int(end > 50)) for name, end in (("home", 50), ("there", 300))]
    rows = [{"who": row["patient_id"], "dod": at(300), "dead": 1} for row in stays]
    patients = ({"patient": "who", "death": "dod", "died": "dead"}, rows)
    events = [event(hour, "HR", 80, stay="there") for hour in range(2, 300, 2)]
    study = study_of(tmp_path, stays, {"died": "flag"}, events, {"as_of": at(100)[:10]}, patients=patients)
    assert verdicts(study.run("ingest")) == {"home": 0, "there": reasons.OPEN}
    assert verdicts(study, horizon_hours=48, deaths_known_until="always") == {"home": 0, "there": 0}
    assert set(verdicts(study, **MONTH, deaths_known_until="always").values()) == {
        reasons.DEATHS_NOT_YET_KNOWN
    }


def test_days_are_those_of_the_time_zone(tmp_path):
    # Each leaves as 14 January begins in New York.
    deaths = {"same day": "2026-01-15 02:30Z", "next day": "2026-01-15 05:30Z"}
    period = {"intime": "2026-01-10 13:00Z", "outtime": "2026-01-14 05:00Z"}
    study = study_of(
        tmp_path, [stay(name, dod=time) | period for name, time in deaths.items()], {"death": "dod"}
    )
    save(study.export, events=[event("2026-01-10 14:00Z", "HR", 80, stay=name) for name in deaths])
    assert verdicts(study.run("ingest")) == {"same day": reasons.DEATH_NEAR_DISCHARGE, "next day": 0}
    study.set(source={"time_zone": "America/New_York"})
    assert verdicts(study.run("ingest")) == {"same day": 1, "next day": 0}


def test_times_since_admission_hold_for_their_own_stay_and_an_order_settles_the_first(tmp_path):
    stays = [
        {"stay_id": name, "patient_id": "p", "intime": 0, "outtime": 40, "visit": visit, "dod": dod}
        for name, visit, dod in (("a", 10, 40), ("b", 9, None))
    ]
    study = study_of(tmp_path, stays, {"death": "dod"}, source={"time_unit": "hours"})
    save(study.export, events=[event("1", "HR", 80, stay=name) for name in "ab"])
    with pytest.raises(DataRefused, match="as `order` in the table of stays"):
        study.set(task={"first_stay_only": True}).run("labels")
    assert verdicts(study) == {"a": 1, "b": 0}
    assert verdicts(study, **MONTH, deaths_known_until="2030-01-01")["b"] == reasons.NO_DATES
    assert verdicts(study, **MONTH, deaths_known_until="always") == {"a": 1, "b": 0}
    study.set(source={"tables": {"stays": {"columns": {"order": "visit"}}}}).run("ingest")
    assert verdicts(study, first_stay_only=True) == {"a": "it is not the patient's first stay", "b": 0}


def test_the_roles_of_death_and_discharge_are_asked_for(tmp_path):
    fates = {"dead": "Expired", "home": "Home", "there": "Inpatient"}
    study = study_of(tmp_path, [stay(name, end=50, fate=fate) for name, fate in fates.items()])
    assert set(verdicts(study.run("ingest")).values()) == {reasons.NO_DEATHS}
    study.set(source={"tables": {"stays": {"columns": {"died": "fate", "open": "fate"}}}})
    assert set(verdicts(study.run("ingest")).values()) == {reasons.MAYBE_OPEN}
    words = {"died": {"Expired": 1, "*": 0}, "open": {"Inpatient": 1, "*": 0}}
    study.set(source={"tables": {"stays": {"words": words}}})
    assert verdicts(study.run("ingest")) == {"dead": 1, "home": 0, "there": reasons.OPEN}


def test_survivors_who_are_lost_stop_the_run_until_deaths_are_known(tmp_path):
    stays = [stay(f"s{n}", end=50, dod=at(50) if n < 2 else at(300) if n < 3 else None) for n in range(12)]
    study = study_of(tmp_path, stays, {"death": "dod"}).set(task=MONTH)
    with pytest.raises(DataRefused, match=r"too high.*deaths_known_until.*discharge_is_negative"):
        study.run("labels")
    assert labelled(study, **MONTH, discharge_is_negative=True)["label"].mean() == 2 / 12
    assert (
        study.set(task={"deaths_known_until": "2027-01-01"}).run("labels").stays()["label"].mean() == 3 / 12
    )


def test_an_outcome_table_needs_its_words_and_its_onsets(tmp_path):
    rows = [
        {"id": f"s{n}", "fate": "Alive" if n else "Expired", "at": None if n else at(20)} for n in range(3)
    ]
    outcomes = ({"stay": "id", "label": "fate"}, rows)
    study = study_of(tmp_path, [stay(row["id"], end=50) for row in rows], outcomes=outcomes)
    with pytest.raises(DataRefused, match=r"words, such as \{label: \{Expired: 1, Alive: 0\}\}"):
        study.set(task={"onset_after_prediction": False}).run("labels")
    study.set(source={"tables": {"outcomes": {"words": {"label": {"Expired": 1, "Alive": 0}}}}})
    with pytest.raises(DataRefused, match=r"`onset`.*onset_after_prediction"):
        study.run("labels")
    assert verdicts(study, onset_after_prediction=True) == {"s0": 1, "s1": 0, "s2": 0}
    stays = study.set(source={"tables": {"outcomes": {"columns": {"onset": "at"}}}}).run("labels").stays()
    assert stays.loc["s0", ["excluded", "early_onset_s"]].tolist() == [reasons.TOO_EARLY, 20 * 3600]


def test_follow_up_that_ends_by_the_outcome_stops_the_run(tmp_path):
    rows = [{"id": f"s{n}", "label": 1, "at": at(30), "seen": at(30), "exported": at(900)} for n in range(8)]
    rows += [{"id": f"s{n}", "label": 0, "seen": at(50), "exported": at(900)} for n in range(8, 16)]
    outcomes = ({"stay": "id", "label": "label", "onset": "at", "end": "seen"}, rows)
    study = study_of(tmp_path, [stay(row["id"], end=50) for row in rows], outcomes=outcomes).set(task=MONTH)
    with pytest.raises(DataRefused, match=r"discharge_is_negative.*an `end` that does not depend"):
        study.run("labels")
    assert labelled(study, **MONTH, discharge_is_negative=True)["label"].sum(skipna=False) == 8
    study.set(source={"tables": {"outcomes": {"columns": {"end": "exported"}}}}).run("ingest")
    assert labelled(study, **MONTH)["label"].sum(skipna=False) == 8


def test_a_culture_without_an_available_time_needs_its_own_delay(tmp_path):
    result = event(2, "BCX", "E. coli") | {"reported": at(60)}
    study = study_of(tmp_path, [stay(end=100, dod=None)], {"death": "dod"}, [result])
    growth = {"codes": ["BCX"], "categories": {"coli": ["E. coli"]}}
    study.set(variables={"growth": growth}, contract={"lab_delay_minutes": 0})
    with pytest.raises(DataRefused, match=r"`available`.*delay_minutes, such as \{growth: 4320\}"):
        study.run("labels")
    study.set(task={"not_features": ["growth"]}).run("labels")
    study.set(
        task={"not_features": []}, source={"tables": {"events": {"columns": {"available": "reported"}}}}
    )
    study.run("labels").set(contract={"delay_minutes": {"growth": 4320}})
    assert [column.delay_minutes for column in grid_spec(study.config).variables] == [0, 4320, 4320]


def test_a_later_day_of_known_deaths_is_the_same_outcome_and_reaches_the_monitor():
    then, today = (
        Icu.model_validate({"source": {"format": "mimic-iv"}, "task": MONTH | {"deaths_known_until": day}})
        for day in ("2026-01-31", "2026-06-30")
    )
    form = format_of(then.source)
    assert form.outcome(then).differences(form.outcome(today)) == []
    assert then.with_todays(today).task == today.task


def test_stays_that_an_earlier_release_stored_are_labelled(tmp_path):
    study = study_of(tmp_path, [stay("a", end=50, dod=at(50)), stay("b", end=50)], {"death": "dod"}).run(
        "ingest"
    )
    ((name, shard),) = tables.read_tables(study.out("ingest"))
    added = ["earliest_death_s", "death_doubt", "hospital_end_s", "deaths_known_s", "as_of_s"]
    tables.write_tables(study.out("ingest"), name, replace(shard, stays=shard.stays.drop_columns(added)))
    assert verdicts(study) == {"a": 1, "b": 0}


def test_mimic_knows_of_deaths_for_a_year_after_discharge(tmp_path, real_data):
    export = real_data("mimic-iv-demo")
    study = Hospital(tmp_path / "study", export, "mimic-iv").run("ingest")
    stays, patients = (pd.read_csv(next(export.rglob(f"{name}.csv*"))) for name in ("icustays", "patients"))
    stays = stays.merge(patients).set_index(stays["stay_id"].astype(str))
    days = (pd.to_datetime(stays["dod"]) - pd.to_datetime(stays["intime"])) / pd.Timedelta(days=1)
    label = labelled(study, **MONTH)["label"].dropna()
    assert set(label.index) == set(stays.index[stays["los"] >= 1])
    assert label.to_dict() == (days[label.index] < 31).astype(int).to_dict()
