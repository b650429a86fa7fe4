"""One look at new data: compare them with the version's training data, and add to the history and its page."""

from datetime import UTC, datetime
from inspect import getfile
from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.core.files import digest, hash_tree, read_json, sha256, write_json, write_text
from wardflow.core.locks import hold
from wardflow.core.progress import progress
from wardflow.core.store import Store
from wardflow.evaluation.drift_checks import Baseline
from wardflow.evaluation.drift_observations import Observations
from wardflow.evaluation.observer import Observer
from wardflow.operations.loading import LoadedModel
from wardflow.operations.monitor.results import HistoryPoint, MonitorResult, ReportedResult
from wardflow.operations.monitor.summary import summarise
from wardflow.operations.pages.monitor import history_point, render_monitor
from wardflow.operations.report import refresh_pages
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import MEMBERS, VersionData

WAIT_S = 3600


def monitor_model(model: LoadedModel, path: str | Path, format: str | None = None) -> ReportedResult:
    """Look for drift in an export, and write the page. Neither the result nor the page holds patient data."""
    workspace, version, observer = model.workspace, model.version, observer_of(model)
    with hold(workspace, f"monitor-{version.model}", WAIT_S):
        new, patients, input_sha256 = observe_new(model, observer, path, format)
        folder = workspace.reports / "monitor" / version.model
        last: MonitorResult | None = (
            read_json(folder / "report.json") if (folder / "report.json").exists() else None
        )
        # Release 0.1.0 wrote exact figures, which must not be carried on.
        earlier = last if last and last.get("rounded") else None
        summary = summarise(new, patients, Baseline(reference_of(model, observer)), observer, earlier)
        result: MonitorResult = {
            "model": version.name,
            "synthetic": version.synthetic,
            "input_sha256": input_sha256,
            "rounded": True,
            **summary,
        }
        history = _add_to_history(folder / "history.json", result)
        write_json(folder / "report.json", result)
        write_text(folder / "report.html", render_monitor(result, history, model.branch.in_words))
    refresh_pages(workspace)
    return {**result, "report": str(folder / "report.html")}


def observer_of(model: LoadedModel) -> Observer[Any]:
    watched = model.watched()
    return model.branch.observer(watched) or Observer(watched)


def observe_new(
    model: LoadedModel, observer: Observer[Any], path: str | Path, format: str | None = None
) -> tuple[Observations, int, str]:
    """The observations of an export, its number of patients, and the hash of what scoring would read."""
    config = model.config(path, format)
    with model.workspace.scratch() as scratch:
        ingested = scratch / "ingest"
        model.ingest(path, config, ingested)
        content = digest(hash_tree(ingested))
        labelled = observer.with_labels(path, config, ingested, scratch)
        return *observer.observe(ingested, labelled, config, _trained_on(model)), content


def reference_of(model: LoadedModel, observer: Observer[Any]) -> Observations:
    """The version's own data. They are observed once, and again after `forget` or an upgrade."""
    workspace, version = model.workspace, model.version
    version_data = VersionData(Registry.open(workspace))

    def build(out: Path) -> None:
        progress(f"Describing the training data of {version.name}, once")
        config, trained_on = version.settings, _trained_on(model)
        with workspace.scratch() as scratch:
            version_data.check_out(version, ["ingest"], scratch)
            ingested = scratch / "ingest"
            observer.observe(ingested, ingested, config, trained_on, is_reference=True)[0].save(out)

    code = [
        *sorted(Path(getfile(type(observer))).parent.glob("*.py")),
        *map(Path, map(getfile, (Observer, Observations))),
    ]
    store = Store(workspace.data / "store" / "monitor" / version.model, digest(list(map(sha256, code))))
    folder = store.cached([version.sha256, version_data.index(version)], build)
    store.prune()
    return Observations.load(folder)


def _trained_on(model: LoadedModel) -> set[str]:
    version_data = VersionData(Registry.open(model.workspace))
    members = pd.read_parquet(version_data.checked(version_data.files(model.version)[MEMBERS]))
    return set(members.loc[members["split"] == "train", "patient_id"])


def _add_to_history(path: Path, result: MonitorResult) -> list[HistoryPoint]:
    """The history with this result. Data that were seen before keep their place, since labels may be new."""
    stored: list[HistoryPoint] = read_json(path)["points"] if path.exists() else []
    points = {(point["model"], point["input_sha256"]): point for point in stored}
    key = result["model"], result["input_sha256"]
    time = points[key]["time"] if key in points else datetime.now(UTC).isoformat(timespec="seconds")
    points[key] = history_point(result, time)
    write_json(path, {"points": list(points.values())})
    return list(points.values())
