"""Adds scores to the file or table that a hospital reads them from, without ever duplicating one.

A row is its stay or record, its position in it, and the version. A rescore replaces a row only if it differs,
as it may after a correction, and removes the positions that a stay no longer has. The prediction log keeps all.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardflow.core.branch import Branch
from wardflow.core.errors import ConfigError, DataRefused, SourceUnavailable
from wardflow.core.spreadsheet import as_text
from wardflow.evaluation.gate import KEYS
from wardflow.operations.output import score_writer

# Well under what any database allows in one statement.
IDS_PER_QUERY = 500
ROUNDING = 1e-6
FEWEST_RECORDS = 4
SENTENCES = ("caution", "outcome", "reasons")


def deliver(scores: pd.DataFrame, out: str | Path, table: str, branch: Branch[Any, Any]) -> int:
    """Merge scores into a file, or into a table at a database's URL. Returns how many rows were new or changed."""
    uncovered = branch.uncovered_reasons()
    return (
        _to_file(scores, out, uncovered)
        if isinstance(out, Path)
        else _to_table(scores, out, table, uncovered)
    )


def require_some_risk(scores: pd.DataFrame, branch: Branch[Any, Any]) -> None:
    """Refuse scores in which no record has a risk. They would silently take the place of good rows."""
    if scores.empty:
        raise DataRefused("The export holds nothing to score. Check the feed.")
    faulty = scores[~scores["not_scored"].isin([*branch.uncovered_reasons(), *branch.early_reasons()])]
    records = faulty[next(key for key in KEYS if key in scores)].nunique()
    if records >= FEWEST_RECORDS and faulty["not_scored"].notna().all():
        raise DataRefused(
            f"None of {records:,} records gets a risk, most often because {faulty['not_scored'].mode()[0]}. "
            "Check the feed, and the version's mapping."
        )


def _changes(
    scores: pd.DataFrame, before: pd.DataFrame, uncovered: Sequence[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """The rows to add, and the prediction ids to remove."""
    place = [key for key in KEYS if key in scores]
    keys, risks = [*place, "model_version"], [column for column in scores if column.startswith("risk")]
    old = scores[keys].merge(before.drop_duplicates(keys), on=keys, how="left")
    now, then = (table[risks].to_numpy(dtype=float, na_value=np.nan) for table in (scores, old))
    same = np.isclose(now, then, rtol=0, atol=ROUNDING, equal_nan=True).all(axis=1)
    same &= old["prediction_id"].notna().to_numpy()
    for name in scores.select_dtypes(["str", "datetime"]).columns.drop(
        [*keys, "prediction_id"], errors="ignore"
    ):
        # An alert keeps its reasons when a newer one comes, and it is no longer given any.
        may_be_null = old[name].array.isna() | (name == "reasons")
        same &= (scores[name].array == old[name].array) | (scores[name].array.isna() & may_be_null)
    # An export that begins after an admission says nothing against that stay's hours.
    covered = scores.loc[~scores["not_scored"].isin(uncovered), place[0]]
    is_alike = before["model_version"].isin(scores["model_version"].unique())
    is_alike |= before["outcome"].isin(scores["outcome"].unique())
    found = before[is_alike & before[place[0]].isin(covered.unique())].merge(
        scores[place].drop_duplicates(), how="left", indicator=True
    )
    gone = found.loc[found["_merge"] == "left_only", "prediction_id"]
    return scores[~same], pd.concat([old.loc[~same, "prediction_id"].dropna(), gone])


def _with_columns_of(scores: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
    """Delivered rows with all the columns of the scores, in their types. Text and databases lose some."""
    before = before.reindex(columns=scores.columns.union(before.columns, sort=False))
    if "time" in scores:
        before["time"] = pd.to_datetime(before["time"], format="ISO8601")
    return before.astype(scores.dtypes.drop("alert", errors="ignore"))


def _to_file(scores: pd.DataFrame, path: Path, uncovered: Sequence[str]) -> int:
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
    before = _with_columns_of(scores, before)
    added, superseded = _changes(scores, before, uncovered)
    if len(added) or len(superseded) or not path.exists():
        write(pd.concat([before[~before["prediction_id"].isin(superseded)], added], ignore_index=True))
    return len(added)


def _to_table(scores: pd.DataFrame, url: str, name: str, uncovered: Sequence[str]) -> int:
    import sqlalchemy as sa

    from wardflow.core.database import connect, is_passing

    key = next(key for key in KEYS if key in scores)
    try:
        address = sa.make_url(url)
        if address.get_backend_name() == "sqlite":
            Path(address.database or "").parent.mkdir(parents=True, exist_ok=True)
        advice = "Give its password in the driver's own variable or file, such as PGPASSWORD."
        with connect(address, "The database of scoring.out", advice) as connection, connection.begin():
            table = _table(connection, name, scores, key)
            found = [
                pd.read_sql(table.select().where(table.c[key].in_(ids)), connection)
                for ids in _chunks(scores[key].unique().tolist())
            ]
            added, superseded = _changes(
                scores, pd.concat([_with_columns_of(scores, rows) for rows in found]), uncovered
            )
            for ids in _chunks(superseded.tolist()):
                connection.execute(table.delete().where(table.c.prediction_id.in_(ids)))
            added.to_sql(name, connection, if_exists="append", index=False, chunksize=10_000)
    except sa.exc.SQLAlchemyError as error:
        if is_passing(error):
            raise SourceUnavailable("The database of scoring.out went away, or was locked.") from None
        raise ConfigError(f"The database of scoring.out cannot be written: {type(error).__name__}.") from None
    return len(added)


def _table(connection: Any, name: str, scores: pd.DataFrame, key: str) -> Any:
    import sqlalchemy as sa

    kinds = {"f": sa.Double, "i": sa.BigInteger, "b": sa.Boolean, "M": sa.DateTime}
    columns = [
        sa.Column(
            column,
            sa.Text if column in SENTENCES else kinds.get(kind.kind, sa.String(255)),
            primary_key=column == "prediction_id",
            index=column == key,
        )
        for column, kind in scores.dtypes.items()
    ]
    table = sa.Table(name, sa.MetaData(), *columns)
    table.create(connection, checkfirst=True)
    present = {column["name"] for column in sa.inspect(connection).get_columns(name)}
    if "prediction_id" not in present:
        raise ConfigError(f"The table {name} holds something other than scores. Change scoring.table.")
    quoted = connection.dialect.identifier_preparer.format_table(table)
    for column in table.columns:
        if column.name not in present:
            definition = sa.schema.CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {quoted} ADD {definition}")
    return table


def _chunks(values: list[str]) -> list[list[str]]:
    return [values[start : start + IDS_PER_QUERY] for start in range(0, len(values), IDS_PER_QUERY)]
