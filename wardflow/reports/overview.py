"""What a clinician reads first: the question that a model answers, how well, and in which patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.summary import EVERYONE, PatientGroup
from wardflow.evaluation.results import Subgroup
from wardflow.reports.blocks import (
    TOO_FEW,
    Section,
    aside,
    count,
    figure_name,
    headline_figure,
    paragraph,
    table,
    tiles,
)

# With fewer cases in 100 patients, whole numbers could not tell two models apart.
_FEWEST_CASES_IN_100 = 5


@dataclass(frozen=True)
class Overview:
    question: str
    """What is predicted, for whom and when."""
    answer: Sequence[Markup]
    """How many cases are found, and how many others are alerted."""
    sections: Sequence[Section] = ()
    """Who the patients are, and what was wrong with the data."""

    def first_screen(self, standing: Sequence[Markup] = ()) -> list[Markup]:
        """`standing` is the verdict on the model."""
        return [paragraph(self.question), *standing, *self.answer]


def plain_overview(outcome: str, headline: Mapping[str, float | None]) -> Overview:
    figures = {f"Test {figure_name(name)}": headline_figure(name, value) for name, value in headline.items()}
    return Overview(f"The model gives the risk of {outcome}.", [tiles(figures)])


@dataclass(frozen=True)
class Crowd:
    """A round number of patients, as a clinician would picture them."""

    size: int
    cases: int

    @classmethod
    def with_rate(cls, share_of_cases: float) -> "Crowd":
        size = 100
        while 0 < size * share_of_cases < _FEWEST_CASES_IN_100:
            size *= 10
        return cls(size, round(size * share_of_cases))

    @property
    def others(self) -> int:
        return self.size - self.cases

    def caught(self, found: float | None, others_alerted: float | None) -> tuple[str, str]:
        """How many of the cases, and of the others, these shares are."""
        return _how_many(found, self.cases), _how_many(others_alerted, self.others)


def _how_many(share: float | None, whole: int) -> str:
    """A rounded share cannot promise none, or all."""
    number = round(whole * (share or 0))
    return "few or none" if number == 0 else "all or nearly all" if number == whole else f"{number:,}"


def listed(names: Sequence[str], last: str = "and") -> str:
    """Names as a sentence lists them.

    >>> listed(["a", "b", "c"])
    'a, b and c'
    """
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def sentence_case(text: str) -> str:
    """With a capital first, unless the first word has its own, as pH does."""
    return text if any(map(str.isupper, text[:2])) else text[:1].upper() + text[1:]


def patients_section(
    tested: Sequence[Subgroup],
    patients: int | None,
    cases: int | None = None,
    learnt: Sequence[PatientGroup] = (),
) -> Section:
    """Who the test `patients` are, by group, and beside them those that the model `learnt` from."""
    title = "Who the patients are"
    if not patients:
        return Section(title, [paragraph(f"There are under {MIN_PATIENTS} test patients.")])
    trained = {(row["grouping"], row["group"]): row["patients"] for row in learnt}
    groups = {(row["grouping"], row["group"]): row for row in tested}
    groupings = list(dict.fromkeys(grouping for grouping, _ in (*trained, *groups)))
    keys = sorted(dict.fromkeys([*trained, *groups]), key=lambda key: groupings.index(key[0]))
    whole = trained.get(EVERYONE)
    columns: dict[str, list[str]] = {"Group": ["All"], "Trained on": [count(whole)]}
    columns |= {"Tested on": [count(patients)], "Of those, cases": [count(cases)]}
    for key in (key for key in keys if key != EVERYONE):
        group = groups.get(key)
        cells = [
            " ".join(key),
            _part(trained.get(key), whole) if key[0] in {known[0] for known in trained} else "–",
            _part(group["patients"] if group else None, patients),
            count(group["cases"] if group else None),
        ]
        for column, text in zip(columns.values(), cells, strict=True):
            column.append(text)
    if not trained:
        del columns["Trained on"]
    if not cases:
        del columns["Of those, cases"]
    remark = aside(
        "Patients whose age or sex is unknown are in no such row, and one who returns can be in two. "
        f"A group of under {MIN_PATIENTS} patients is left out."
        + " The validation patients, on whom the model was tuned, are in no column."
        * bool(trained)
    )
    return Section(title, [table(list(columns), zip(*columns.values(), strict=True)), remark])


def _part(patients: int | None, whole: int | None) -> str:
    return f"{patients:,} ({min(patients / whole, 1):.0%})" if patients and whole else TOO_FEW
