"""A whole branch in miniature: one blood test for each row of a CSV file, and a straight line."""

from typing import Literal

from wardflow.config.branch import BranchSettings
from wardflow.config.outcome import Outcome
from wardflow.config.section import Section
from wardflow.core.branch import Branch


class ToySource(Section):
    format: Literal["csv"]
    path: str
    encoding: str = "utf-8"


class Toy(BranchSettings):
    source: ToySource
    label: str = "ill"


class ToyBranch(Branch):
    name, title, formats = "toy", "Toy", "csv"

    def settings(self):
        return Toy

    def outcome(self, config, results):
        return Outcome(f"the column {config.label}", {"label": config.label})

    def stored(self):
        from wardflow.toy import stored

        return stored

    def load(self, folder):
        from wardflow.toy.model import Model

        return Model(folder)

    def rounding(self):
        from wardflow.reports.rounding.data import MANIFEST, VALIDATE
        from wardflow.reports.rounding.rules import figure

        return {"manifest": MANIFEST, "validate": VALIDATE, "evaluate": {"headline": figure}}

    def report(self, results):
        from wardflow.reports import validation

        return [validation.section(results["validate"])]


BRANCH = ToyBranch()
