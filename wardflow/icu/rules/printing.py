"""Each built-in outcome and derived variable as lines for params.yaml, which a user can change."""

from textwrap import fill, indent

from wardflow.icu.rules import built_in
from wardflow.icu.rules.book import Book, with_built_in
from wardflow.icu.rules.language import Rule


def definitions() -> dict[str, str]:
    found = {}
    for name, outcome in built_in.OUTCOMES.items():
        rules = [Rule.model_validate(rule) for rule in built_in.outcome_settings(name, None)["rule"]]
        settings = indent(built_in.with_stage(outcome.settings, None), " " * 4)
        found[name] = f"icu:\n  task:\n    outcome: rule\n{settings}{_uses(rules)}"
    for name, text in built_in.DERIVED.items():
        uses = _uses([built_in.derived_rule(name)])
        found[name] = f"icu:\n  variables:\n    {name}:\n      derive:\n{indent(text, ' ' * 8)}{uses}"
    return found


def _uses(rules: list[Rule]) -> str:
    names = [name for name in Book({}, with_built_in({}, ())).names_in(rules) if name in built_in.DERIVED]
    remark = f"`wardflow definition NAME` prints each of these: {', '.join(names)}."
    return fill(remark, 110, initial_indent="# ", subsequent_indent="# ") + "\n" if names else ""
