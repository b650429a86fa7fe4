"""What the process from which tests fork their commands has loaded: wardflow's modules, Prefect and the rest."""

import atexit
import os
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

import wardflow  # First, as it turns the libraries' telemetry off.
from wardflow.core.processes import collect_less_often
from wardflow.flows.prefect_adapter import client_settings
from wardflow.tasks.engine.warm import start_numba

collect_less_often()
# Prefect reads these as it is imported. Each fork imports the test runner's script again.
_home = tempfile.TemporaryDirectory()
atexit.register(_home.cleanup)
os.environ.update(client_settings(Path(_home.name)))
for name in ("pytest", "dvc.repo", "pyarrow.dataset", "prefect.flow_engine", "prefect.task_engine"):
    import_module(name)
for module in pkgutil.walk_packages(wardflow.__path__, "wardflow."):
    # `tests.forked` replaces a name that the flows import.
    if not module.name.startswith("wardflow.flows.") and not module.name.endswith(
        ("__main__", "mlflow_model")
    ):
        import_module(module.name)
start_numba()
