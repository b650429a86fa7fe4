"""Puts the newest version before its criteria and the champions, and records the verdict."""

from itertools import islice
from typing import TYPE_CHECKING

from wardflow.config.governance import Criteria, Governed
from wardflow.config.split import Split
from wardflow.core.branch import branch_named
from wardflow.core.errors import VerificationFailed
from wardflow.core.files import digest
from wardflow.core.progress import progress
from wardflow.core.results import EvaluatedFigures
from wardflow.core.summary import read_summary
from wardflow.core.workspace import Workspace, model_data
from wardflow.registry.entries import RecordedFinding, Verdict
from wardflow.registry.promotion import obstacles, other_outcome, promote
from wardflow.registry.registry import AWAITING, Registry, change
from wardflow.registry.succession import public_findings
from wardflow.registry.version import Version

if TYPE_CHECKING:
    import pandas as pd

    from wardflow.evaluation.findings import Finding
    from wardflow.evaluation.results import Timing


def pass_through_gate(workspace: Workspace, model: str, config: Governed) -> Verdict | None:
    """The verdict on the version that the model's current outputs made.

    It is judged again only if the criteria or the champion changed, and never once it has been champion.
    """
    registry = Registry.open(workspace)
    if _needs_verdict(registry, model, config.gate):
        event = _judge(registry, registry.resolve(model), config.gate)
        with change(workspace) as pending:
            pending.events.append(event)
        progress(f"{model} {'passed' if event['passed'] else 'failed'} its gate")
        registry = Registry.open(workspace)
    if _needs_promotion(registry, model, config):
        promote(workspace, model, "wardflow", "It passed its gate, and promotion is set to automatic.")
    return registry.verdicts.get(model)


def is_gate_due(registry: Registry, model: str, config: Governed) -> bool:
    """Whether `pass_through_gate` would record anything."""
    return _needs_verdict(registry, model, config.gate) or _needs_promotion(registry, model, config)


def _needs_verdict(registry: Registry, model: str, criteria: Criteria) -> bool:
    champion, verdict = registry.champion(registry.resolve(model).model), registry.verdicts.get(model)
    if registry.statuses[model] in ("champion", "former champion", "rolled back", "retired"):
        return False
    return not (
        verdict
        and criteria.is_as(verdict["criteria"])
        and verdict["champion"] == (champion and champion.name)
    )


def _needs_promotion(registry: Registry, model: str, config: Governed) -> bool:
    if config.promotion != "automatic" or registry.statuses[model] != AWAITING:
        return False
    alerted = registry.verdicts[model].get("alerted")
    is_held = alerted and alerted["holds_promotion"]
    return not is_held and not obstacles(registry, registry.resolve(model), config.gate)


def _judge(registry: Registry, version: Version, criteria: Criteria) -> Verdict:
    # Most runs find a verdict that still holds, and should not wait for these.
    import pandas as pd

    from wardflow.evaluation.findings import Finding
    from wardflow.evaluation.gate import judge_alone
    from wardflow.evaluation.gate_rivals import judge_beside
    from wardflow.operations.alerted import describe_alerted

    tested = registry.workspace.root / model_data(version.branch, version.model) / "evaluate"
    rows = pd.read_parquet(tested / "predictions.parquet")
    exact = read_summary(tested, EvaluatedFigures)
    timing = exact.get("timing")
    findings = judge_alone(rows, criteria, exact["headline"], timing)
    findings += judge_beside(rows, exact.get("beside", []), criteria, timing)
    champion = registry.champion(version.model)
    for rival in _rivals(registry, version):
        findings += _compare(registry, rows, version, rival, criteria, timing, latest_too=rival == champion)
    try:
        alerted = describe_alerted(registry, version, rows, criteria, timing)
    except VerificationFailed as error:
        alerted = None
        findings.append(Finding("the alerts that were delivered are known", False, note=str(error)))
    own_split = Split.model_validate(version.record()["params"]["split"]).of(version.branch)
    # Without the empty keys, a split by hash has the digest that release 0.1.0 gave it.
    split = digest({key: value for key, value in own_split.model_dump().items() if value not in (None, ())})[
        :16
    ]
    earlier = [
        e for e in registry.history if e["event"] == "gated" and e["model"].startswith(f"{version.model}@")
    ]
    first = next((entry for entry in earlier if entry["model"] == version.name), None)
    recorded = [
        RecordedFinding(criterion=f.criterion, passed=f.passed, value=f.value, note=f.note) for f in findings
    ]
    verdict: Verdict = {
        "event": "gated",
        "model": version.name,
        "passed": all(finding.passed for finding in findings),
        "findings": public_findings(registry, version, recorded),
        "criteria": criteria.model_dump(mode="json"),
        "criteria_fixed_before_run": first is None or criteria.is_as(first["criteria"]),
        "champion": champion.name if champion else None,
        "split": split,
        "test_uses": 1 + sum(entry["split"] == split for entry in earlier),
    }
    return {**verdict, "alerted": alerted} if alerted else verdict


def _rivals(registry: Registry, candidate: Version) -> list[Version]:
    """The champion, and the best earlier one with the same outcome, lest quality slide by one margin a night."""
    line = registry.champions(candidate.model)
    earlier = [version for version in line if version != line[-1] and version.name not in registry.retired]
    # A damaged version cannot say what it predicts, and fails the comparison for that.
    alike = (v for v in sorted(earlier, key=_auroc)[::-1] if v.faults() or not other_outcome(candidate, v))
    return [*line[-1:], *islice(alike, 1)]


def _auroc(version: Version) -> float:
    return next((value or 0 for name, value in version.headline.items() if "auroc" in name.lower()), 0)


def _compare(
    registry: Registry,
    rows: "pd.DataFrame",
    candidate: Version,
    rival: Version,
    criteria: Criteria,
    timing: "Timing | None",
    *,
    latest_too: bool,
) -> "list[Finding]":
    from wardflow.evaluation.findings import Finding
    from wardflow.evaluation.gate_rivals import judge_against
    from wardflow.operations.loading import LoadedModel
    from wardflow.registry.version_data import VersionData

    try:
        model = LoadedModel(registry.workspace, rival).model
        members = VersionData(registry).members(rival)
    except VerificationFailed as error:
        return [Finding(f"can be compared with {rival.name}", False, note=str(error))]
    if why := other_outcome(candidate, rival):
        return [
            Finding(f"one outcome, horizon and set of inclusion rules with {rival.name}", False, note=why)
        ]
    learnt = members[members["split"] != "test"]
    # A patient's id changes when records are merged, and then only their stays show who they are.
    has_learnt = rows["patient_id"].isin(learnt["patient_id"])
    has_learnt |= rows[branch_named(rival.branch).stored().ID].isin(learnt["id"])
    unseen = rows[~rows["patient_id"].isin(rows.loc[has_learnt, "patient_id"])]
    ingested = registry.workspace.data / rival.branch / "ingest"
    scores = model.score_ingested(ingested, set(unseen["patient_id"]))
    return judge_against(unseen, scores, rival.name, criteria, timing, latest_too=latest_too)
