"""Looking into what is published, number by number."""

from wardflow.registry.published import RULES
from wardflow.reports.rounding.walk import Field, apply


def leaves(content, path=()):
    """Each plain value of a JSON value, by the keys and places that lead to it."""
    if not isinstance(content, dict | list):
        return {path: content}
    members = content.items() if isinstance(content, dict) else enumerate(content)
    return {at: leaf for key, member in members for at, leaf in leaves(member, (*path, key)).items()}


def moved(before, after):
    """The places at which a subtraction would find anything."""
    before, after = leaves(before), leaves(after)
    return {path for path in before | after if before.get(path) != after.get(path)}


def unclassed(summaries):
    """The numbers for which `wardflow.registry.published` has no rule."""
    found = []
    apply(RULES, Field(summaries), lambda field: found.append(field.path))
    return found
