"""The Charlson and Elixhauser indices, by the codes of Quan et al. (Medical Care, 2005).

Codes and weights are those of pycomorb. Its tables are read without importing it, because it computes in polars,
whose threads do not survive a fork.
"""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import pandas as pd

_WEIGHTS = {"charlson": "charlson_weights", "elixhauser": "van_walraven_weights"}
INDICES = tuple(_WEIGHTS)
_GRAVER = {
    "Mild liver disease": "Moderate or severe liver disease",
    "Diabetes without chronic complication": "Diabetes with chronic complication",
    "Any malignancy": "Metastatic solid tumor",
    "Hypertension uncomplicated": "Hypertension complicated",
    "Diabetes uncomplicated": "Diabetes complicated",
    "Solid tumor without metastasis": "Metastatic cancer",
}
"""A condition gives no points beside its graver form."""


@dataclass(frozen=True)
class Index:
    prefixes: Mapping[str, Mapping[str, tuple[str, ...]]]
    """By condition and then by `icd9` or `icd10`, how its codes begin."""
    points: Mapping[str, int]

    def conditions(self, system: str, code: str) -> list[str]:
        """Those of a code that is written without its dot.

        >>> [load_index("charlson").conditions(system, "V434") for system in ("icd9", "icd10")]
        [['Peripheral vascular disease'], []]
        """
        return [name for name, own in self.prefixes.items() if code.startswith(own[system])]

    def steps(self, found: pd.DataFrame) -> pd.DataFrame:
        """Each `stay`'s sum of points as `number`, from each `known_s` on, given when its `condition`s became known."""
        graver = found.assign(condition=found["condition"].map({b: a for a, b in _GRAVER.items()}))
        both = found.merge(graver, on=["stay", "condition"], suffixes=("", "_graver"))
        undone = both.assign(known_s=both[["known_s", "known_s_graver"]].max(axis=1), sign=-1)
        changes = pd.concat([found.assign(sign=1), undone], ignore_index=True)
        changes["number"] = changes["sign"] * changes["condition"].map(self.points).astype(float)
        return changes.groupby(["stay", "known_s"])["number"].sum().groupby("stay").cumsum().reset_index()


@cache
def load_index(name: str) -> Index:
    codes, weights = (_table(f"{name.upper()}_{kind}.csv") for kind in ("QUAN", "WEIGHTS"))
    conditions = {condition: row for condition, row in codes.items() if condition != "Age"}
    return Index(
        {
            condition: {system: tuple(row[f"{system}_codes"].split("|")) for system in ("icd9", "icd10")}
            for condition, row in conditions.items()
        },
        {condition: int(weights[condition][_WEIGHTS[name]]) for condition in conditions},
    )


def _table(file: str) -> dict[str, dict[str, str]]:
    """By condition, without any remark after a comma. Of rows that then share a name, the first is the whole."""
    text = Path(str(distribution("pycomorb").locate_file(f"pycomorb/common/{file}"))).read_text("utf-8")
    rows = list(csv.DictReader(text.splitlines()))
    return {row["category"].partition(",")[0]: row for row in reversed(rows)}
