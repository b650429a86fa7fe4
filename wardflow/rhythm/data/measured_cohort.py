"""The measures of every labelled window."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.core.progress import tally
from wardflow.core.store import Store
from wardflow.rhythm.config import WindowGates
from wardflow.rhythm.data.artefacts import disturb, interrupt
from wardflow.rhythm.data.measures import measure_strip
from wardflow.rhythm.sources.strips import read_records, read_strip

MEASURES = "measures.parquet"
PREFIX = "m_"
"""Marks the measures' columns."""
DISTURBED, INTERRUPTED = "d_", "i_"
"""Mark those of the same window under made-up movement, and with a made-up burst. Only training reads them."""


def measure_cohort(ingested: Path, windows: pd.DataFrame, gates: WindowGates, store: Store) -> pd.DataFrame:
    """`windows` with their measures. Those of an unchanged record are taken from the store."""
    kept, parts = set(windows["record_id"].unique()), []
    records = [record for record in read_records(ingested) if record["record_id"] in kept]
    folders = store.cached_each(
        ([MEASURES, record["content"], record["rate_hz"]], partial(_measure, ingested, record, gates))
        for record in records
    )
    for record, folder in zip(records, folders, strict=True):
        parts.append(pd.read_parquet(folder / MEASURES).assign(record_id=record["record_id"]))
        tally("Measured", len(parts), len(kept), "strips")
    return windows.merge(pd.concat(parts), on=["record_id", "start_s"], validate="one_to_one")


def read_cohort(folder: Path) -> pd.DataFrame:
    return pd.read_parquet(folder / MEASURES)


def measures_of(cohort: pd.DataFrame, prefix: str = PREFIX) -> pd.DataFrame:
    return cohort.filter(regex=f"^{prefix}").rename(columns=lambda name: name.removeprefix(prefix))


def _measure(ingested: Path, record: dict[str, Any], gates: WindowGates, folder: Path) -> None:
    strip = read_strip(ingested, record)
    tables = {
        PREFIX: measure_strip(strip, gates),
        DISTURBED: measure_strip(strip, gates, disturb),
        INTERRUPTED: measure_strip(strip, gates, interrupt),
    }
    named = [t.drop(columns=["start_s", "gated", "repaired"]).add_prefix(key) for key, t in tables.items()]
    facts = tables[PREFIX][["start_s", "repaired"]]
    pd.concat([facts, *named], axis=1).to_parquet(folder / MEASURES, index=False)
