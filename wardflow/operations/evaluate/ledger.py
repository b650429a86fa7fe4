"""What became of each stay or record of an evaluated export."""

import pandas as pd

from wardflow.core.errors import DataRefused
from wardflow.evaluation.assessor import Labelled
from wardflow.operations.evaluate.results import Cohort


class Ledger:
    """The rows that are still in, and why each other stay or record is out."""

    def __init__(self, labelled: Labelled, key: str, noun: str) -> None:
        self.key, self.noun, self.notes = key, noun, list[str]()
        self._left_out, self.rows = labelled.left_out, labelled.rows
        self._require_some()

    def keep(self, rows: pd.DataFrame, why: str | pd.Series) -> None:
        """`why` the others go, for all or by id."""
        gone = pd.Index(self.rows[self.key].unique()).difference(pd.Index(rows[self.key].unique()))
        self._left_out, self.rows = pd.concat([self._left_out, pd.Series(why, gone, "str")]), rows
        self._require_some()

    def add_unknown(self, ids: pd.Series, why: str) -> None:
        unknown = pd.Index(ids.unique()).difference(self._left_out.index.union(self.rows[self.key].unique()))
        self._left_out = pd.concat([self._left_out, pd.Series(why, unknown, "str")])

    def cohort(self, rows: pd.DataFrame, learnt_from: int) -> Cohort:
        evaluated = rows[self.key].nunique()
        return {
            "unit": self.noun,
            "found": evaluated + len(self._left_out),
            "evaluated": evaluated,
            "left_out": self._left_out.value_counts().sort_index().to_dict(),
            "patients": rows["patient_id"].nunique(),
            "learnt_from": learnt_from,
            "not_scored": rows.groupby("not_scored")[self.key].nunique().to_dict(),
            "unscored_share": float(rows["not_scored"].notna().mean()),
            "caution_share": float(rows["caution"].notna().mean()),
        }

    def _require_some(self) -> None:
        if self.rows.empty:
            reasons = self._left_out.value_counts()
            listed = (
                "; ".join(f"{why} ({count:,})" for why, count in reasons.items()) or "the export has none"
            )
            elsewhere = " If these are other people with the same ids, name their mapping with --params."
            raise DataRefused(
                f"No {self.noun} are left to evaluate: {listed}."
                + elsewhere * any("learnt from" in str(why) for why in reasons.index)
            )
