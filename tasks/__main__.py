"""`python -m wardflow.tasks NAME` runs one stage in the workspace that is the current folder."""

import sys

from wardflow.tasks.engine.warm import hand_over

if __name__ == "__main__":
    code = hand_over(sys.argv[1])
    if code is None:
        from wardflow.tasks.engine.runner import main

        code = main(sys.argv[1])
    sys.exit(code)
