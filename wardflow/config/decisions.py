"""What a new params.yaml shows even at its default, because a user must decide it."""

_OUTCOME_KEYS = {
    "icu": ("task.outcome", "task.hourly", "task.prediction_hour", "task.horizon_hours"),
    "ecg": ("labels.set", "labels.only", "labels.future", "labels.horizon_days"),
    "rhythm": ("labels.rapid_bpm",),
}
_FURTHER_MODELS = {
    "icu": ("quiet: {alert_budget: 10}", "mortality: {task: {outcome: death, prediction_hour: 24}}"),
    "ecg": ("afib: {labels: {only: [AFIB]}}",),
    "rhythm": ("sensitive: {decision: {miss_cost: 10}}",),
}
_IN_ANY_BRANCH = ("strict: {gate: {floors: {auroc: 0.8}}}",)


def decisions(branch: str) -> tuple[str, ...]:
    """Dotted keys below the branch's section."""
    return ("source.format", "source.path", *_OUTCOME_KEYS.get(branch, ()), "promotion", "scoring.path")


def models_example(branch: str) -> str:
    """A sentence and a `models` section, to be written as a comment."""
    entries = "".join(f"  {entry}\n" for entry in _FURTHER_MODELS.get(branch, _IN_ANY_BRANCH))
    return f"Further models from the same source, each with the keys in which it differs:\nmodels:\n{entries}"
