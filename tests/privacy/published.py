"""Looking into what is published, number by number."""

from wardflow.core.branch import branch_named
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


def unclassed(branch, summaries):
    """The numbers for which the branch has no rule."""
    found = []
    apply(branch_named(branch).rounding(), Field(summaries), lambda field: found.append(field.path))
    return found
