"""`python -m wardflow.tasks NAME` runs one stage in the workspace that is the current folder."""

import sys

from wardflow.tasks.runner import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
