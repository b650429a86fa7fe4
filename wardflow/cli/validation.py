"""How `run` prints the figures of a model that it took only as far as `select`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from wardflow.cli.common import columns

if TYPE_CHECKING:
    from wardflow.core.results import Headline
    from wardflow.operations.last_run import Validated


def validation_lines(models: "Mapping[str, Validated]") -> Iterator[str]:
    for model, found in models.items():
        if found["cases"] is None:
            yield f"{model}: the validation patients hold too few cases to show figures."
            continue
        yield f"{model} on about {found['patients']:,} validation patients, with about {found['cases']:,} cases:"
        yield _table(
            {
                name + " (chosen)" * (name == found["shipped"]): row
                for name, row in found["candidates"].items()
            }
        )
        if both := found["compared"]:
            yield f"Beside the champion, on the same about {both['patients']:,} of them:"
            yield _table({"this run": both["this_run"], both["champion"]: both["its_figures"]})
        else:
            yield f"Not compared with a champion: {found['not_compared']}."
        yield "Validation patients make the choice and set the threshold, so these figures flatter.\n"


def _table(rows: "Mapping[str, Headline]") -> str:
    names = list(next(iter(rows.values())))
    return columns(
        ["", *names], ([title, *(f"{row[name]:.3f}" for name in names)] for title, row in rows.items())
    )
