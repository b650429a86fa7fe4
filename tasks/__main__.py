"""`python -m wardflow.tasks NAME` runs one stage in the workspace that is the current folder."""

import sys

from wardflow.tasks.warm import hand_over

if __name__ == "__main__":
    code = hand_over(sys.argv[1])
    if code is None:
        from wardflow.tasks.runner import main

        code = main(sys.argv[1])
    sys.exit(code)
