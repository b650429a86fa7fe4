"""The stages' functions as the runner calls them, in this process and without DVC."""

import shutil

from wardflow.core.store import Store
from wardflow.tasks.engine.stage import Run
from wardflow.tasks.table import stage_table, upstream


def run_stages(workspace, *targets):
    """Run the targets, such as "icu_grid", and all that they need."""
    params = workspace.params()
    table = stage_table(params)
    for name in upstream(table, list(targets)):
        run = Run.of(workspace, table, name, params, Store(workspace.data / "store" / name))
        shutil.rmtree(run.out, ignore_errors=True)
        run.out.mkdir(parents=True)
        run.stage.step.function(run)
