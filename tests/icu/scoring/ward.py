"""A made-up hospital with dates, two tables of values and two outcomes, and its 40 beds of today."""

import numpy as np
import pandas as pd

from tests.hospital import APPROVAL
from tests.support import ANY_MODEL, ICU, make_workspace, wardflow

NOW = pd.Timestamp("2131-03-20 12:00")
_VALUES = {"stay": "stay", "time": "time", "code": "code", "value": "value"}
_OUTCOME = {"stay": "stay", "label": "died", "onset": "died_at"}
TABLES = {
    "stays": {
        "holds": "stays",
        "name": "stays",
        "columns": {"stay": "stay", "patient": "patient", "start": "in", "end": "out", "site": "site"},
        "values": ["age"],
    },
    "outcomes": {"holds": "outcomes", "name": "outcomes", "columns": _OUTCOME},
    "vitals": {"name": "vitals", "columns": _VALUES},
    "labs": {"name": "labs", "columns": _VALUES},
}
VARIABLES = {"heart_rate": ["HR"], "temperature": ["TEMP"], "lactate": ["LAC"], "creatinine": ["CREA"]}
# Table, hours between values, usual value, spread, and the change in a patient's last 12 hours.
_CHARTED = {
    "HR": ("vitals", 1, 80, 8, 25),
    "TEMP": ("vitals", 2, 37, 0.3, 1.6),
    "LAC": ("labs", 6, 1.5, 0.3, 2.5),
    "CREA": ("labs", 12, 1.0, 0.15, 0),
}


def stays(count, seed, *, today=False):
    """Every other stay deteriorates at its end. Today's are open, and run until `NOW`."""
    random, tables = np.random.default_rng(seed), {"stays": [], "outcomes": [], "vitals": [], "labs": []}
    for number in range(count):
        name, hours, is_ill = (
            f"{'bed' if today else 'old'}{number:03}",
            int(random.integers(26, 60)),
            number % 2,
        )
        end = NOW if today else NOW - pd.Timedelta(days=400 - number)
        start = end - pd.Timedelta(hours=hours)
        facts = {"site": "north" if number % 4 < 2 else "south", "age": int(random.integers(18, 90))}
        tables["stays"].append(
            {"stay": name, "patient": f"p-{name}", "in": start, "out": None if today else end, **facts}
        )
        has_aki = number % 3 == 0
        outcomes = {"died": is_ill, "died_at": end if is_ill else None}
        tables["outcomes"].append(
            {"stay": name, **outcomes, "aki": int(has_aki), "aki_at": end if has_aki else None}
        )
        for code, (table, step, usual, spread, change) in _CHARTED.items():
            for hour in np.arange(0.5, hours, step):
                late = hour > hours - 12
                value = random.normal(usual, spread) + late * (change * is_ill + (code == "CREA") * has_aki)
                time = start + pd.Timedelta(hours=hour)
                tables[table].append({"stay": name, "time": time, "code": code, "value": round(value, 2)})
    return {name: pd.DataFrame(rows) for name, rows in tables.items() if not (today and name == "outcomes")}


def write(folder, tables):
    folder.mkdir(exist_ok=True)
    for path in folder.iterdir():
        path.unlink()
    for name, rows in tables.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    return folder


def train(root):
    """`study`, whose champion icu@1 predicts death every hour."""
    root.mkdir()
    source = {"format": "table", "path": str(write(root / "export", stays(300, 0))), "tables": TABLES}
    settings = {"variables": VARIABLES, "task": {"hourly": True}, "ship": "trees", "refit_studies": False}
    # Half of these patients die, so finding them all takes more than the default budget.
    section = {**ICU, "source": source, **settings, "alert_budget": 60, "gate": ANY_MODEL}
    study = make_workspace(root / "study", {"icu": section, "runs": {"retry_seconds": []}})
    wardflow("-C", study, "run")
    wardflow("-C", study, "promote", "icu@1", *APPROVAL)
