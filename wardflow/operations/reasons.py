"""The column `reasons`: what raised each alert, for the models that can say."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

import pandas as pd

from wardflow.core.errors import ConfigError

Reasons = bool | Literal["newest"]
"""Which alerts get reasons: none, all, or each stay's newest."""


@runtime_checkable
class GivesReasons(Protocol):
    def reasons(
        self, folder: Path, alerts: pd.DataFrame, config: Any
    ) -> Sequence[Sequence[Mapping[str, object]]]:
        """For each of these rows of an ingested folder's scores, the variables that raised it most."""


def require_reasons(model: object, which: Reasons) -> None:
    """Refuse to give every alert's reasons by a model that has none."""
    if which is True and not isinstance(model, GivesReasons):
        raise ConfigError(
            "Only ICU models give reasons. `wardflow explain` shows what drove this model's scores."
        )


def with_reasons(
    scores: pd.DataFrame, model: object, inputs: Path, config: Any, which: Reasons
) -> pd.DataFrame:
    """The scores with `reasons`, as JSON text so that files and databases hold it alike. Other rows have null."""
    if not (which and isinstance(model, GivesReasons)):
        return scores
    alerts = scores[scores["alert"].to_numpy(bool, na_value=False)]
    if which == "newest":
        alerts = alerts.drop_duplicates("stay_id", keep="last")
    found = model.reasons(inputs, alerts, config) if len(alerts) else []
    texts = [json.dumps(some, ensure_ascii=False) for some in found]
    return scores.assign(reasons=pd.Series(texts, alerts.index, "str"))


def alerts_with_reasons(scores: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows that have reasons, as plain values."""
    rows = scores.dropna(subset="reasons")[["stay_id", "hour", "risk", "reasons"]].itertuples(index=False)
    return [
        {"stay_id": stay, "hour": int(hour), "risk": float(risk), "reasons": json.loads(text)}
        for stay, hour, risk, text in rows
    ]
