"""What a script without wardflow would do: peer_pandas.py read_csv|rdsamp|features FOLDER"""

import sys
from pathlib import Path

import pandas as pd

VITALS, VARIABLES = 8, 34
WINDOWS = {6: ("count", "min", "max", "mean", "std"), 12: ("max",), 24: ("min", "max", "mean", "std")}


def read_csv(folder):
    return [pd.read_csv(path, sep="|") for path in sorted(folder.rglob("*.psv"))]


def rdsamp(folder):
    import wfdb

    for path in sorted(folder.rglob("*.hea")):
        wfdb.rdsamp(str(path.with_suffix("")))


def features(folder):
    """wardflow's statistics of each variable, without its slopes, clinical scores and tallies."""
    frames = read_csv(folder)
    table = pd.concat(frames, keys=range(len(frames))).astype("float32")
    stay, table = table.index.get_level_values(0), table.reset_index(drop=True)
    values, hour = table.iloc[:, :VARIABLES], table["ICULOS"]
    vitals, labs, seen = values.iloc[:, :VITALS], values.iloc[:, VITALS:], values.notna()

    def carried(frame):
        return frame.groupby(stay).ffill()

    last, count = carried(values), seen.groupby(stay).cumsum()
    mean = carried(vitals.groupby(stay).cumsum()) / count[vitals.columns]
    parts = [
        table.iloc[:, VARIABLES:-1],
        last,
        count,
        count.div(hour, axis=0),
        mean,
        last[vitals.columns] - mean,
    ]
    parts += [carried(seen.mul(hour, axis=0).where(seen)).rsub(hour, axis=0)]
    parts += [carried(values.groupby(stay).cummin()), carried(values.groupby(stay).cummax())]
    parts += [carried(vitals - last[vitals.columns].groupby(stay).shift())]
    parts += [
        last[labs.columns] - labs.groupby(stay).transform("first"),
        labs.groupby(stay).rolling(12, 0).count(),
    ]
    for hours, statistics in WINDOWS.items():
        window = vitals.groupby(stay).rolling(hours, min_periods=1)
        parts += [getattr(window, name)().astype("float32") for name in statistics]
    print(f"note: {len(table):,} rows of {sum(part.shape[1] for part in parts)} features")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
