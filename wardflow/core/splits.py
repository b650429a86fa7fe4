"""Training, validation and test patients."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wardflow.config.split import Split
from wardflow.core.errors import DataRefused

if TYPE_CHECKING:
    import pandas as pd

SPLITS = ("train", "validation", "test")
UNPLACED = "it lacks the date or the site that the split goes by"
OTHER_SIDE = "its patient is on the other side of the split"


def positions(patients: Iterable[str], salt: str) -> NDArray[np.float64]:
    """A number in [0, 1) for each patient, which depends on that patient and the salt alone."""
    hashes = (hashlib.sha256(f"{salt}\0{patient}".encode()).digest() for patient in patients)
    return np.fromiter((int.from_bytes(value[:6]) / 2**48 for value in hashes), np.float64)


def sample_patients(patients: Iterable[str], count: int) -> set[str]:
    """At most `count` patients, by a hash, so that the sample changes little as the cohort grows."""
    distinct = sorted(set(patients))
    return {distinct[i] for i in np.argsort(positions(distinct, "factor sample"))[:count]}


def assign_splits(patients: Iterable[str], split: Split) -> NDArray[np.str_]:
    """Each patient's split by the hash alone. Nobody moves as the cohort grows."""
    position = positions(patients, split.salt)
    held_out = [position < split.test, position < split.test + split.validation]
    return np.select(held_out, ["test", "validation"], "train")


def place_records(records: "pd.DataFrame", split: Split) -> "pd.DataFrame":
    """Each record's `split`, and why it is `left_out`, if it is. `records` has `patient_id`, `time` and `site`.

    A patient's side is that of their first record, so later ones never move them. Their records from the other
    side are left out: the model must learn nothing of the test's period or sites.
    """
    import pandas as pd

    patient = records["patient_id"]
    splits = pd.Series(assign_splits(patient, split), index=records.index, dtype="str")
    left_out = pd.Series(index=records.index, dtype="str")
    if not split.is_by_hash:
        is_test = _is_test(records, split)
        # Where no date says which came first, the test's claim wins.
        placed = records.assign(is_test=is_test).dropna(subset="is_test")
        first = placed.sort_values(["time", "is_test"], ascending=[True, False]).drop_duplicates("patient_id")
        is_tested = patient.isin(first.loc[first["is_test"], "patient_id"])
        splits = splits.replace("test", "train").mask(is_tested, "test")
        left_out = left_out.mask((is_test != is_tested).fillna(False), OTHER_SIDE).mask(
            is_test.isna(), UNPLACED
        )
    return pd.DataFrame({"split": splits, "left_out": left_out})


def require_both_sides(records: "pd.DataFrame", split: Split, branch: str) -> None:
    """Refuse a split by date or site that these records cannot fill."""
    elsewhere = "or name under split.branches only the branches that it is for."
    if split.test_from and records["time"].isna().all():
        raise DataRefused(f"The {branch} data have no dates. Take out split.test_from, {elsewhere}")
    known = set(records["site"].dropna().astype("str").str.casefold())
    if absent := [site for site in split.test_sites if site.casefold() not in known]:
        found = f"no site {absent[0]!r}" if known else "no sites"
        raise DataRefused(f"The {branch} data have {found}. Correct split.test_sites, {elsewhere}")
    if split.is_by_hash:
        return
    is_tested = place_records(records, split).query("left_out.isna()")["split"] == "test"
    if is_tested.all() or not is_tested.any():
        settings = " and ".join(f"split.{key}" for key in ("test_from", "test_sites") if getattr(split, key))
        side = "learn from" if is_tested.any() else "test on"
        raise DataRefused(f"No {branch} patient is left to {side}. Change {settings}.")


def _is_test(records: "pd.DataFrame", split: Split) -> "pd.Series":
    """Whether each record is of the test's period or sites. Null where that is not known."""
    import pandas as pd

    is_test = pd.Series(False, index=records.index, dtype="boolean")
    if split.test_from:
        time = pd.to_datetime(records["time"])
        is_test |= (time >= pd.Timestamp(split.test_from)).astype("boolean").mask(time.isna())
    if split.test_sites:
        site = records["site"].astype("str").str.casefold()
        is_test |= (
            site.isin([name.casefold() for name in split.test_sites]).astype("boolean").mask(site.isna())
        )
    return is_test


def require_disjoint(members: "pd.DataFrame") -> None:
    """Refuse a cohort in which a patient is in two splits, whatever made them."""
    if crossing := int((members.groupby("patient_id")["split"].nunique() > 1).sum()):
        raise DataRefused(
            f"{crossing:,} patients are in more than one split, so the test figures would flatter."
        )
