"""How often clean and broken draws of real sepsis stays are refused or flagged.

    python -m benchmarks.icu_feeds STUDY [--draws 1000]

STUDY is a workspace that was trained on `sepsis-2019`. Draws come from the stays that icu@latest neither learnt
from nor was tuned on. Faults are put into the files, which are read once; each draw is then judged on its grid.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import wardflow
from wardflow.core.errors import DataRefused
from wardflow.icu.grid import Grid, concatenate, offsets_of
from wardflow.icu.scoring import cautions, refusal
from wardflow.icu.scoring.charting import Charting, Inputs
from wardflow.icu.scoring.grids import grids_from_ingested
from wardflow.icu.scoring.ward_check import Ward, signs
from wardflow.icu.sources.formats.sepsis_2019 import VARIABLES
from wardflow.operations.loading import LoadedModel

COLUMNS = list(VARIABLES)
Fault = Callable[[pd.DataFrame], pd.DataFrame]


def without(columns: list[str]) -> Fault:
    return lambda rows: rows.assign(**dict.fromkeys(columns, np.nan))


FAULTS: dict[str, Fault] = {
    "no labs": without([name for name in COLUMNS[8:] if name != "FiO2"]),
    **{f"no {name}": without([name]) for name in COLUMNS[:7]},
    "no values": without(COLUMNS),
    "Fahrenheit": lambda rows: rows.assign(Temp=rows["Temp"] * 1.8 + 32),
}


def read(model: LoadedModel, rows: pd.DataFrame, folder: Path) -> Grid:
    for name, stay in rows.groupby("file"):
        path = folder / "export" / str(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        stay.drop(columns="file").to_csv(path, sep="|", index=False)
    model.ingest(folder / "export", model.reading(), folder / "ingested")
    return concatenate(list(grids_from_ingested(folder / "ingested", model.model.spec)))


def cut(grid: Grid, hours: np.ndarray) -> Grid:
    keep = np.arange(len(grid.hour)) - grid.offsets[grid.stay_of_row] < hours[grid.stay_of_row]
    arrays = {n: getattr(grid, n)[keep] for n in ("hour", "values", "reasons", "counts", "labels", "predict")}
    return replace(grid, offsets=offsets_of(hours), **arrays)


def judge(model: LoadedModel, grid: Grid, folder: Path) -> tuple[np.ndarray, np.ndarray] | None:
    """Which hours get no risk, and which a caution; None if the draw is refused."""
    contract, inputs, charting = model.contract, Inputs(grid.spec), Charting.of(grid)
    expected = np.ones((len(grid.stays), len(inputs.names)), dtype=bool)
    ward = Ward.of(grid, charting, expected)
    found = list(signs(ward, contract))
    try:
        refusal.require_sound(folder / "ingested", ward, found, contract, inputs)
    except DataRefused:
        return None
    from_hour = np.full(len(grid.stays), np.inf)
    for sign in found:
        np.minimum.at(from_hour, sign.affected, ward.affected_from_hour(sign))
    withheld = cautions.withheld(charting, contract).astype(bool)
    cautioned = cautions.cautions(grid, charting, contract, expected).astype(bool)
    return withheld, (cautioned | (grid.hour >= from_hour[grid.stay_of_row])) & ~withheld


def measure(model: LoadedModel, clean: Grid, given: Grid, folder: Path, beds: int, draws: int) -> list[dict]:
    """For each hospital, with and without its name, and stays whole or cut at random hours."""
    random, rows = np.random.default_rng(0), []
    for site in ("A", "B"):
        for is_named in (True, False):
            for is_cut in (False, True):
                refused = caught = hours = withheld = cautioned = 0
                for _ in range(draws):
                    chosen = random.choice(np.flatnonzero(clean.stays["site"] == site), beds, replace=False)
                    lengths = clean.lengths[chosen]
                    lengths = random.integers(1, lengths + 1) if is_cut else lengths
                    sound, grid = (cut(whole.take(chosen), lengths) for whole in (clean, given))
                    grid = grid if is_named else replace(grid, stays=grid.stays.assign(site=None))
                    if (flags := judge(model, grid, folder)) is None:
                        refused += 1
                        continue
                    differs, flagged = (
                        np.maximum.reduceat(marks, grid.offsets[:-1])
                        for marks in ((sound.reasons != grid.reasons).any(axis=1), flags[0] | flags[1])
                    )
                    caught += bool(flagged[differs].all())
                    hours, withheld = hours + len(grid.hour), withheld + flags[0].sum()
                    cautioned += flags[1].sum()
                rows.append(
                    {
                        "beds": beds, "site": site, "named": is_named, "cut": is_cut, "refused": refused / draws,
                        "caught": (refused + caught) / draws, "no risk": withheld / max(hours, 1),
                        "caution": cautioned / max(hours, 1),
                    }
                )  # fmt: skip
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument(
        "--draws", type=int, default=1000, help="for each row; a tenth at 500 beds, and with a fault"
    )
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    model = wardflow.load(options.study, "icu@latest")
    cohort, source = (
        pd.read_parquet(options.study / "data/icu/grid/cohort.parquet"),
        model.workspace.source_path("icu"),
    )
    unseen = set(cohort.loc[cohort["split"] == options.split, "stay_id"])
    files = [path for path in sorted(source.rglob("*.psv")) if path.stem in unseen]
    rows = pd.concat(pd.read_csv(path, sep="|").assign(file=str(path.relative_to(source))) for path in files)
    with tempfile.TemporaryDirectory() as name:
        clean, found = read(model, rows, Path(name, "clean")), []
        for beds in (1, 8, 24, 500):
            draws = options.draws // (10 if beds == 500 else 1)
            found += measure(model, clean, clean, Path(name, "clean"), beds, draws)
        print(pd.DataFrame(found).drop(columns="caught").round(4).to_string(index=False), flush=True)
        found = []
        for title, fault in FAULTS.items():
            broken = read(model, fault(rows), Path(name, title))
            for beds in (8, 24):
                results = measure(model, clean, broken, Path(name, title), beds, options.draws // 10)
                found += [{"fault": title, **result} for result in results]
        table = pd.DataFrame(found).groupby(["beds", "fault"], sort=True)[["refused", "caught"]]
        print(table.agg(["mean", "min"]).round(3).to_string())


if __name__ == "__main__":
    main()
