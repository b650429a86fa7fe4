"""Which groups of diagnoses and drugs become features. Training patients alone decide."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from wardflow.core.progress import progress
from wardflow.icu.data.gridding import hour_span
from wardflow.icu.grid import FamilySpec, GridSpec, Variable
from wardflow.icu.sources import tables
from wardflow.icu.sources.comorbidity import INDICES
from wardflow.icu.sources.families import GROUP_KIND, INDEX, SEPARATOR
from wardflow.icu.sources.tables import dated_facts

_ANY_POINTS = (-100.0, 100.0)


def with_groups(spec: GridSpec, labelled: Path, cohort: pd.DataFrame) -> GridSpec:
    """The spec with a static fact for each chosen group, in place of its families."""
    if not spec.families:
        return spec
    training = cohort[(cohort["split"] == "train") & cohort["left_out"].isna()]
    patients = _patients_with(labelled, spec, training.set_index("stay_id")["patient_id"])
    chosen = [column for family in spec.families for column in _columns(family, patients)]
    return replace(spec, statics=(*spec.statics, *chosen), families=())


def _patients_with(labelled: Path, spec: GridSpec, patient_of: pd.Series) -> pd.Series:
    """By name, how many of these patients had it by the last hour that the task predicts."""
    found, number = [], pd.Series(pd.factorize(patient_of)[0], patient_of.index)
    for shard in tables.read_shard_names(labelled):
        stays, outcomes = (tables.read_table(labelled, table, shard) for table in ("stays", "outcomes"))
        facts = dated_facts(stays).select(["stay", "name", "hour"]).to_pandas()
        facts["patient"] = number.reindex(stays["stay_id"].to_pylist()).to_numpy()[facts["stay"]]
        in_time = facts["hour"] <= hour_span(stays, outcomes, spec)[1][facts["stay"]]
        found.append(facts.loc[in_time, ["name", "patient"]].dropna().drop_duplicates())
    return pd.concat(found).groupby("name")["patient"].nunique()


def _columns(family: FamilySpec, patients: pd.Series) -> list[Variable]:
    common = patients[patients >= family.min_patients]
    index, depth = f"{family.name}{SEPARATOR}{INDEX}", 2 if family.name.startswith("diagnos") else 1
    names = [
        name
        for name in common.sort_values(ascending=False, kind="stable").index
        if name.startswith(family.name + SEPARATOR) and name.count(SEPARATOR) == depth and name != index
    ]
    columns = [
        Variable(name, "static", "1", 0.0, 1.0, kind=GROUP_KIND)
        for name in sorted(names[: family.max_groups])
    ]
    if family.name in INDICES and family.name in common:
        columns.insert(0, Variable(index, "static", "points", *_ANY_POINTS, kind=GROUP_KIND))
    if columns:
        progress(f"The family {family.name} gives {len(columns):,} features")
    else:
        progress(
            f"Warning: the family {family.name} gives no feature, as none of its groups has {family.min_patients:,} "
            f"training patients. See `wardflow check`, and icu.source.families.{family.name}.min_patients."
        )
    return columns
