"""The only ways in which a champion changes."""

from pathlib import Path

from wardflow.config.governance import Criteria
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.workspace import Workspace
from wardflow.registry.approvers import admit, approve, refusal, request
from wardflow.registry.entries import Decider, Promoted, RolledBack
from wardflow.registry.registry import Registry, change
from wardflow.registry.version import Version
from wardflow.registry.wording import unmet


def decider(by: str, reason: str) -> Decider:
    """Who decides and why, for an entry of the history. Neither may be blank."""
    if not by.strip() or not reason.strip():
        raise ConfigError("--by and --reason must not be empty: the history records who decided, and why.")
    return {"by": by.strip(), "reason": reason.strip()}


def other_outcome(version: Version, champion: Version) -> str | None:
    """Why two versions answer different questions, if they do."""
    if not (keys := version.outcome.differences(champion.outcome)):
        return None
    return f"{champion.name} predicts {champion.predicts}, and {version.name} differs in {', '.join(keys)}"


def obstacles(registry: Registry, version: Version, criteria: Criteria) -> list[str]:
    """Why a version cannot be promoted without an override."""
    verdict = registry.verdicts.get(version.name)
    if verdict is None:
        return ["it has not been through the gate"]
    found = [f"it did not meet: {reason}" for reason in unmet(verdict)]
    champion = registry.champion(version.model)
    if verdict["champion"] != (champion and champion.name):
        found.append("the champion has changed since its gate")
    if not criteria.is_as(verdict["criteria"]):
        found.append("the criteria have changed since its gate")
    # The gate of release 0.1.0 passed versions without asking this.
    if champion and not found and not champion.faults() and (why := other_outcome(version, champion)):
        found.append(why)
    return found


def promote(
    workspace: Workspace,
    model: str,
    by: str,
    reason: str,
    *,
    override: bool = False,
    key_file: Path | None = None,
) -> Promoted:
    """Make a numbered version the champion, signed with the private key if there is one. A refusal is recorded too."""
    who = decider(by, reason)
    if not model.partition("@")[2].isdigit():
        raise ConfigError("Name the version that you reviewed by its number, such as icu@3.")
    version = Registry.open(workspace).resolve(model)
    approval = request("promoted", version.name, who)
    key = admit(workspace, approval, key_file)
    with change(workspace) as pending:
        if version == pending.registry.champion(version.model):
            raise ConfigError(f"{version.name} is the champion already.")
        _require_usable(pending.registry, version)
        criteria = workspace.params().model(version.model).gate
        against = obstacles(pending.registry, version, criteria)
        if override or not against:
            event: Promoted = {
                **approval,
                "event": "promoted",
                "override": bool(against),
                "obstacles": against,
            }
            return approve(pending, event, key)
        pending.events.append(refusal(approval, against))
    raise VerificationFailed(
        f"{version.name} was not promoted: {'; '.join(against)}. `wardflow run` judges the newest version "
        "afresh. --override promotes it anyway, and is recorded as an override."
    )


def rollback(workspace: Workspace, model: str, by: str, reason: str) -> RolledBack:
    """Return to the champion before this one. It needs no key, since a harmful model cannot wait for one."""
    who = decider(by, reason)
    if "@" in model:
        raise ConfigError("rollback takes a name without a version, such as icu. It goes back one champion.")
    with change(workspace) as pending:
        current = pending.registry.resolve(model)
        line = pending.registry.champions(current.model)
        if len(line) < 2:
            raise ConfigError(f"There is no earlier champion than {current.name} to return to.")
        _require_usable(pending.registry, line[-2])
        event: RolledBack = {"event": "rolled back", "model": current.name, "champion": line[-2].name, **who}
        pending.events.append(event)
    return event


def _require_usable(registry: Registry, version: Version) -> None:
    if version.name in registry.retired:
        raise ConfigError(f"{version.name} was retired, so it cannot be champion.")
    version.verify()
