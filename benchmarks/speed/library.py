"""wardflow from Python, one job to a process: python -m benchmarks.speed.library JOB ARGUMENT ..."""

import shutil
import statistics
import sys
import time
from importlib import import_module
from pathlib import Path

import wardflow


def flow(name, study):
    module = import_module("wardflow.flows.retrain" if name == "retrain" else "wardflow.flows.new_data")
    sys.exit(getattr(module, name)(study).exit_code)


def score(study, model, path):
    wardflow.load(study, model).score(path)


def latency(study, model, folder, pattern):
    """Each call reads another file, and logs its scores and inputs to disk."""
    loaded, seconds = wardflow.load(study, model), []
    for path in sorted(Path(folder).rglob(pattern))[:41]:
        start = time.perf_counter()
        loaded.score(path)
        seconds.append(time.perf_counter() - start)
    print(f"note: {1000 * statistics.median(seconds[1:]):.0f} ms a call")


def headline(study):
    print(f"note: AUROC {wardflow.load(study, 'icu@1').version.headline['auroc']:.3f}")


def prepare(study, until="icu_grid"):
    """The ICU data stages as plain functions, without DVC and Prefect."""
    from wardflow.core.store import Store
    from wardflow.core.workspace import Workspace
    from wardflow.tasks.engine.stage import Run
    from wardflow.tasks.table import stage_table, upstream

    place = Workspace.open(study)
    table = upstream(stage_table(place.params()), [until])
    for name in table:
        run = Run.of(place, table, name, place.params(), Store(place.data / "store" / name))
        shutil.rmtree(run.out, ignore_errors=True)
        run.out.mkdir(parents=True)
        run.stage.step.function(run)
    return place


def features(study):
    prepare(study)
    history(study)


def history(study):
    """The trees' features of every hour, a shard at a time as the pipeline makes them."""
    from wardflow.core.parallel import spread
    from wardflow.icu.grid import read_grids

    _note_size(spread(_feature_shape, read_grids(Path(study, "data/icu/grid"))))


def every_stay(study):
    """`features` for an hourly grid of all the stays, whether or not they have an outcome."""
    from dataclasses import replace

    from wardflow.core.parallel import spread
    from wardflow.icu.data.gridding import build_grids
    from wardflow.icu.grid import read_spec
    from wardflow.icu.sources.tables import OUTCOMES, build_table, read_shard, read_shard_names

    data = prepare(study, "icu_labels").data / "icu/validate"
    spec = read_spec(data.with_name("labels"))
    spec = replace(spec, task=replace(spec.task, hourly=True, prediction_hour=None))

    def shapes(shard):
        tables = read_shard(data, shard)
        unlabelled = replace(tables, outcomes=build_table(OUTCOMES, len(tables.stays)))
        return list(map(_feature_shape, build_grids(unlabelled, spec)))

    _note_size(shape for found in spread(shapes, read_shard_names(data)) for shape in found)


def fit(name, rows):
    """With the defaults, on made-up cases. The note leaves out the imports."""
    import numpy as np
    import torch

    random, rows = np.random.default_rng(0), int(rows)
    width = {"GILClassifier": 40, "DRVAE": 100, "LinearCorex": 512, "DensityClassifier": 6}[name]
    hidden = random.normal(size=(rows, 8))
    X, y = hidden[:, np.arange(width) % 8] + random.normal(size=(rows, width)), hidden[:, 0] > 0
    if name == "GILClassifier":
        X = np.where(random.random((rows, 48, width)) < 0.2, X[:, None], np.nan)
    arguments = {"DRVAE": [torch.nn.Linear(width, 1)], "LinearCorex": [8]}.get(name, [])
    estimator, start = getattr(import_module("wardflow.methods"), name)(*arguments), time.perf_counter()
    estimator.fit(X, y) if name.endswith("Classifier") else estimator.fit(X)
    middle = time.perf_counter()
    estimator.predict_proba(X) if name.endswith("Classifier") else estimator.transform(X)
    print(f"note: fit {middle - start:.2f} s, apply {time.perf_counter() - middle:.2f} s")


def _feature_shape(grid):
    import numpy as np

    from wardflow.icu.data.features import features

    return features(grid, np.arange(len(grid.hour))).matrix.shape


def _note_size(shapes):
    rows, columns = zip(*shapes, strict=True)
    print(f"note: {sum(rows):,} rows of {columns[0]} features")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
