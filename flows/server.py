"""`python -m wardflow.flows.server PORT` is Prefect's server on loopback, for as long as its parent lives."""

import sys

from wardflow.core.processes import collect_less_often, end_with_parent

if __name__ == "__main__":
    end_with_parent()
    collect_less_often()
    import uvicorn
    from prefect.server.api.server import create_app

    uvicorn.run(create_app(final=True), host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
