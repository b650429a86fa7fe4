"""The exports that are timed. Each is made once, from the open datasets."""

import shutil
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path

import numpy as np
import pandas as pd
import wfdb

from wardflow.config.split import Split
from wardflow.core.splits import assign_splits
from wardflow.icu.sources.formats.sepsis_2019 import VARIABLES

PREDICTION_HOUR = 12
ADMISSION = pd.Timestamp("2020-01-01")


def made_once(make):
    @property
    @wraps(make)
    def folder(self):
        path, draft = (self.work / "inputs" / f"{make.__name__}{suffix}" for suffix in ("", ".part"))
        if not path.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            make(self, draft)
            draft.rename(path)
        return path

    return folder


@dataclass
class Inputs:
    data: Path
    work: Path
    peers: dict

    def sources(self, size):
        """The whole of PTB-XL is nine times its sample, and stands for the larger ECG input."""
        icu = {"small": "tenth", "usual": "sepsis", "ten": "tenfold"}[size]
        found = {"icu": ("sepsis-2019", getattr(self, icu))}
        if size != "ten":
            found["ecg"] = ("ptb-xl", self.data / ("ptb-xl-sample" if size == "small" else "ptb-xl"))
            found["rhythm"] = ("wfdb", self.data / "rhythms")
        return found

    @property
    def sepsis(self):
        return self.data / "sepsis-2019"

    @cached_property
    def stays(self):
        return sorted(self.sepsis.rglob("*.psv"))

    @made_once
    def tenth(self, folder):
        link(self.stays[::10], folder)

    @made_once
    def tenfold(self, folder):
        self._copies(folder, 10)

    @made_once
    def million(self, folder):
        self._copies(folder, 31)

    def _copies(self, folder, count):
        """Each copy of a stay ends in another heart rate, or wardflow would keep only one."""
        for path in self.stays:
            *earlier, last = path.read_bytes().splitlines()
            (folder / path.parent.name).mkdir(exist_ok=True)
            for copy in range(count):
                changed = b"%d.5|" % (75 + copy) + last.partition(b"|")[2]
                (folder / path.parent.name / f"p{copy}{path.name[1:]}").write_bytes(
                    b"\n".join([*earlier, changed])
                )

    @made_once
    def short_stays(self, folder):
        """100,000 stays of three hours."""
        for number, (header, rows) in zip(range(100_000), self._pieces(3), strict=False):
            _write_stay(folder, number, header, rows)

    @made_once
    def long_stays(self, folder):
        """120 stays of 5,000 hours. A third end in sepsis."""
        for number, (header, rows) in zip(range(120), self._pieces(5000), strict=False):
            _write_stay(folder, number, header, rows, septic=number % 3 == 0)

    @made_once
    def wide(self, folder):
        """3,000 stays of 48 hours with 500 variables, each measured in a tenth of the hours."""
        random, stays, hours = np.random.default_rng(0), 3000, 48
        outcome = random.random(stays) < 0.2
        values = random.normal(
            np.repeat(outcome, hours)[:, None] * (np.arange(500) < 20) / 3, 1, (stays * hours, 500)
        )
        table = pd.DataFrame(np.where(random.random(values.shape) < 0.1, values.round(2), np.nan)).add_prefix(
            "v"
        )
        times = ADMISSION + pd.to_timedelta(np.tile(np.arange(hours), stays), unit="h")
        table.assign(stay_id=np.repeat(np.arange(stays), hours), charttime=times).to_parquet(
            folder / "events.parquet"
        )
        listed = {
            "stay_id": range(stays),
            "intime": ADMISSION,
            "outtime": times[-1],
            "outcome": outcome.astype(int),
        }
        pd.DataFrame(listed).to_csv(folder / "stays.csv", index=False)

    @made_once
    def long_ecgs(self, folder):
        """12 recordings of an hour, at 500 Hz."""
        for number, header in enumerate(sorted((self.data / "ptb-xl-sample").rglob("*.hea"))[:12]):
            record = wfdb.rdrecord(str(header.with_suffix("")), physical=False)
            np.tile(record.d_signal.repeat(5, axis=0), (360, 1)).astype("<i2").tofile(
                folder / f"{number}.dat"
            )
            leads = [f"{number}.dat 16 1000/mV 16 0 0 0 0 {lead}" for lead in record.sig_name]
            (folder / f"{number}.hea").write_text("\n".join([f"{number} 12 500 1800000", *leads, ""]))

    @made_once
    def hourly(self, folder):
        """The sepsis stays as YAIB's three prepared tables."""
        table = pd.concat(
            pd.read_csv(path, sep="|").assign(stay_id=int(path.stem[1:])) for path in self.stays
        )
        table = table.assign(time=pd.to_timedelta(table["ICULOS"], unit="h"), label=table["SepsisLabel"] == 1)
        table[["stay_id", "time", *VARIABLES]].to_parquet(folder / "dyn.parquet", index=False)
        table[["stay_id", "time", "label"]].to_parquet(folder / "outc.parquet", index=False)
        statics = table.drop_duplicates("stay_id")[["stay_id", "Age", "Gender", "HospAdmTime"]]
        statics.to_parquet(folder / "sta.parquet", index=False)

    @made_once
    def long_table(self, folder):
        """The sepsis stays as long events. The outcome is sepsis that begins after the prediction hour."""
        hours, labels, statics = (
            pd.read_parquet(self.hourly / f"{name}.parquet") for name in ("dyn", "outc", "sta")
        )
        events = (
            hours.melt(["stay_id", "time"], var_name="code", ignore_index=False)
            .dropna()
            .sort_index(kind="stable")
        )
        events.assign(charttime=ADMISSION + events.pop("time")).to_csv(folder / "events.csv", index=False)
        stays = statics.set_index("stay_id").rename(columns={"Age": "age", "Gender": "male"})[["age", "male"]]
        span, due = hours.groupby("stay_id")["time"], pd.Timedelta(hours=PREDICTION_HOUR)
        onset = labels[labels["label"]].groupby("stay_id")["time"].min().reindex(stays.index)
        is_known = (span.min() <= due) & (span.max() > due) & ~(onset <= due)
        stays = stays.assign(intime=ADMISSION, outtime=ADMISSION + span.max())
        stays = stays.assign(outcome=onset.notna().astype("Int8").where(is_known))
        stays.assign(split=assign_splits(stays.index.astype(str), Split())).to_csv(folder / "stays.csv")

    def _pieces(self, hours):
        rows = []
        for path in self.stays:
            header, *lines = path.read_text().splitlines()
            rows += lines
            while len(rows) >= hours:
                yield header, rows[:hours]
                del rows[:hours]


def link(stays, folder):
    for path in stays:
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / path.parent.name / path.name).symlink_to(path)


def _write_stay(folder, number, header, rows, septic=None):
    """Rows of several stays as one: hours count from 1, and facts and label are the last row's."""
    *_, age, gender, unit1, unit2, admitted, _, label = rows[-1].split("|")
    septic = label == "1" if septic is None else septic
    lines = [
        "|".join([row.rsplit("|", 7)[0], age, gender, unit1, unit2, admitted, str(hour)])
        + f"|{int(septic and hour > max(1, len(rows) - 9))}"
        for hour, row in enumerate(rows, 1)
    ]
    (folder / f"p{number:06}.psv").write_text("\n".join([header, *lines, ""]))
