"""`python -m wardflow.flows.server PORT` is Prefect's server on loopback, for as long as its parent lives."""

import sys

from wardflow.core.processes import collect_less_often, end_with_parent
from wardflow.flows.prefect_adapter import run_server

if __name__ == "__main__":
    end_with_parent()
    collect_less_often()
    run_server(int(sys.argv[1]))
