"""Adds scores to the file or table that a hospital reads them from, without ever duplicating one.

A row is its stay or record, its position in it, and the version. A rescore replaces a row only if the score
differs, as it may after a correction; the prediction log keeps both.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardflow.errors import ConfigError, SourceUnavailable
from wardflow.evaluation.gate import KEYS
from wardflow.operations.output import score_writer
from wardflow.spreadsheet import as_text

# Well under what any database allows in one statement.
IDS_PER_QUERY = 500
ROUNDING = 1e-6


def deliver(scores: pd.DataFrame, out: str | Path, table: str) -> int:
    """Returns how many rows were new or changed."""
    return _to_file(scores, out) if isinstance(out, Path) else _to_table(scores, out, table)


def _news(scores: pd.DataFrame, before: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """The rows to add, and the prediction ids that they supersede."""
    keys = [*(key for key in KEYS if key in scores), "model_version"]
    risks = [column for column in scores if column.startswith("risk")]
    before = before.reindex(columns=scores.columns).astype({key: scores[key].dtype for key in keys})
    old = scores[keys].merge(before.drop_duplicates(keys), on=keys, how="left")
    now, then = (table[risks].to_numpy(dtype=float, na_value=np.nan) for table in (scores, old))
    same = np.isclose(now, then, rtol=0, atol=ROUNDING, equal_nan=True).all(axis=1)
    same &= old["prediction_id"].notna().to_numpy()
    same &= (
        scores["not_scored"].fillna("").to_numpy() == old["not_scored"].astype("str").fillna("").to_numpy()
    )
    # A stay that could not be read yesterday has one row without a position; its scores now take over.
    unread = before[before[keys].isna().any(axis=1)].merge(
        scores.dropna(subset=keys)[[keys[0], "model_version"]].drop_duplicates()
    )
    return scores[~same], pd.concat([old.loc[~same, "prediction_id"].dropna(), unread["prediction_id"]])


def _to_file(scores: pd.DataFrame, path: Path) -> int:
    write, before = score_writer(path), scores.head(0)
    if path.suffix.lower() == ".csv":
        scores = as_text(scores)
    if path.exists():
        text = dict.fromkeys(scores.select_dtypes(["str", "string"]), "str")
        is_csv = path.suffix.lower() == ".csv"
        before = (
            pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
            if is_csv
            else pd.read_parquet(path)
        )
        if "prediction_id" not in before:
            raise ConfigError(
                "scoring.out names a file that holds something other than scores. Choose another."
            )
    added, superseded = _news(scores, before)
    if len(added) or len(superseded) or not path.exists():
        write(pd.concat([before[~before["prediction_id"].isin(superseded)], added], ignore_index=True))
    return len(added)


def _to_table(scores: pd.DataFrame, url: str, name: str) -> int:
    import sqlalchemy as sa

    key = next(key for key in KEYS if key in scores)
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True)
        with engine.begin() as connection:
            table = _table(connection, name, scores, key)
            found = [
                pd.read_sql(table.select().where(table.c[key].in_(ids)), connection)
                for ids in _chunks(scores[key].unique().tolist())
            ]
            added, superseded = _news(scores, pd.concat([scores.head(0), *filter(len, found)]))
            for ids in _chunks(superseded.tolist()):
                connection.execute(table.delete().where(table.c.prediction_id.in_(ids)))
            added.to_sql(name, connection, if_exists="append", index=False, chunksize=10_000)
    except sa.exc.OperationalError:
        raise SourceUnavailable(
            "The database of scoring.out cannot be reached, or refused the login."
        ) from None
    except (sa.exc.SQLAlchemyError, ImportError) as error:
        raise ConfigError(f"The database of scoring.out cannot be written: {type(error).__name__}.") from None
    return len(added)


def _table(connection: Any, name: str, scores: pd.DataFrame, key: str) -> Any:
    import sqlalchemy as sa

    kinds = {"f": sa.Double, "i": sa.BigInteger, "b": sa.Boolean}
    columns = [
        sa.Column(
            column,
            kinds.get(kind.kind, sa.String(255)),
            primary_key=column == "prediction_id",
            index=column == key,
        )
        for column, kind in scores.dtypes.items()
    ]
    table = sa.Table(name, sa.MetaData(), *columns)
    table.create(connection, checkfirst=True)
    if lacking := set(scores) - {column["name"] for column in sa.inspect(connection).get_columns(name)}:
        raise ConfigError(
            f"The table {name} lacks {', '.join(sorted(lacking))}. Add them, or change scoring.table."
        )
    return table


def _chunks(values: list[str]) -> list[list[str]]:
    return [values[start : start + IDS_PER_QUERY] for start in range(0, len(values), IDS_PER_QUERY)]
