"""What a mapped source's task predicts: in words, and as the settings that two comparable models must share."""

from collections.abc import Collection

from wardflow.config.outcome import Outcome
from wardflow.icu.config import IcuData, IcuSource
from wardflow.icu.outcomes.task import ABOUT_THE_EXPORT, TABLES_OF, IcuTask
from wardflow.icu.rules import built_in
from wardflow.icu.rules.book import Book
from wardflow.icu.rules.language import Rule
from wardflow.icu.sources.mapping import TableMap
from wardflow.icu.sources.variable_map import VariableMap

_LABEL_ROLES = ("label", "onset")


def mapped_outcome(section: IcuData, task: IcuTask, book: Book) -> Outcome:
    """`task` is the section's, settled. Tables count by what they read, and only if the task uses them."""
    plain = task.model_dump(mode="json", exclude={"permit", "not_features", "tables", *ABOUT_THE_EXPORT})
    definition = {f"task.{key}": value for key, value in plain.items()}
    definition["task.rule"] = sorted(map(Rule.in_words, task.rule))
    definition["the rows of the table of stays"] = sorted(
        str([table.query, sorted((name.casefold(), sorted(words)) for name, words in table.where.items())])
        for table in _holding(section.source, "stays")
        if table.query or table.where
    )
    for name in book.names_in(task.conditions):
        if name in book.derived:
            definition[f"variables.{name}"] = book.derived[name].in_words()
        elif name in book.inputs:
            definition[f"variables.{name}"] = section.variables.get(name, VariableMap()).model_dump(
                mode="json"
            )
            definition[f"contract.ranges.{name}"] = section.contract.ranges.get(name)
    if task.outcome == "death":
        named = (
            name
            for table in section.source.tables.values()
            for name in (*table.columns_of("death"), *table.columns_of("died"), *_words(table, "died"))
        )
        definition["the columns of death"] = sorted(map(str.casefold, named))
    tables = _holding(section.source, TABLES_OF.get(str(task.outcome)), task.tables)
    definition["the table of outcomes"] = sorted(map(_outcome_table, tables))
    columns = [name for table in tables for name in table.outcome_columns]
    return Outcome(f"{_event(task, columns)}{_window(task)}", definition)


def _outcome_table(table: TableMap) -> str:
    read = [table.name, table.query, sorted(table.where.items()), *map(table.columns_of, _LABEL_ROLES)]
    return str([*read, *_words(table, "label")]).casefold()


def _words(table: TableMap, role: str) -> list[str]:
    return sorted(f"{word}: {meaning}" for word, meaning in table.words.get(role, {}).items())


def _holding(source: IcuSource, holds: str | None, only: Collection[str] = ()) -> list[TableMap]:
    """An entry that changes a named format's table has its name, and need not repeat what it holds."""
    return [
        table
        for name, table in source.tables.items()
        if holds in (table.holds, name) and (not only or name in only)
    ]


def _event(task: IcuTask, columns: list[str]) -> str:
    if task.outcome == "death":
        return "death in hospital" if task.ends_at_discharge else "death"
    if task.outcome == "rule":
        return " and ".join(map(Rule.in_words, task.rule))
    if task.outcome in built_in.OUTCOMES:
        return built_in.with_stage(built_in.OUTCOMES[task.outcome].words, task.stage)
    origin = "the outcome table" if task.outcome == "table" else "the label files"
    return f"'{' or '.join(columns)}' in {origin}" if columns else f"the outcome in {origin}"


def _window(task: IcuTask) -> str:
    when = ", predicted every hour" if task.hourly else f", predicted at hour {task.prediction_hour}"
    when = ", predicted at discharge" if task.at_discharge else when
    if task.outcome == "labels":
        return when  # Their own definition has set the window.
    if task.outcome == "table" and not task.horizon_hours:
        when = f", during or after the stay{when}"
    if task.gap_hours:
        end = f"to {task.gap_hours + task.horizon_hours}" if task.horizon_hours else "or more"
        return f", {task.gap_hours} {end} hours later{when}"
    return f" within {task.horizon_hours} hours{when}" if task.horizon_hours else when
