"""What to do about the monitor's findings, the most urgent first."""

from wardflow.operations.monitor.results import MonitorResult

_FEED = ("unknown unit", "unusable", "unknown", "not scored", "fault", "quality")
_HABITS = ("frequency", "recorded", "repeats")
_PATIENTS = ("value", "fact", "site", "factor")


def next_steps(result: MonitorResult) -> list[str]:
    version, model = result["model"], result["model"].partition("@")[0]
    if result["status"] == "too small to judge":
        return ["Run `wardflow monitor` again on a longer period, with more patients."]
    evaluate = f"`wardflow evaluate {version} PATH --out DIR`"
    if result["status"] == "no drift":
        unjudged = [f"Accuracy was not checked. Once these patients' outcomes are known, run {evaluate}."]
        return [
            "Nothing needs changing. Keep monitoring on schedule.",
            *([] if result["performance"] else unjudged),
        ]
    drifted = {row["kind"] for row in result["checks"] if row["drifted"]}
    steps = []
    if drifted & {"cases", "sensitivity"}:
        steps.append(
            "Tell the model's clinical owner today: it finds cases less well than when it was approved. They decide "
            f"whether its alerts go on. `wardflow rollback {model}` returns to the champion before, if there was one."
        )
    if drifted & {*_FEED, *_HABITS, "value"}:
        steps.append(
            "Ask whoever supplies the export whether a code, column, unit or device changed. If so, mend the export, "
            f"or change params.yaml and run `wardflow remap {version}`. Do not retrain on a broken feed."
        )
    if drifted & {*_HABITS, *_PATIENTS}:
        steps.append(
            "If the feed is sound, ask the ward whether its patients or its ordering of tests have changed."
        )
    if drifted & {"alert", "score"}:
        steps.append("Tell those who use the scores that the risks or the number of alerts have moved.")
    return [
        *steps,
        f"Measure the model on these patients once their outcomes are known: {evaluate}.",
        "If the change is real and lasting, add the new data and retrain with `wardflow run`. The gate compares the "
        "new version with the champion.",
    ]
