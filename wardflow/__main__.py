"""`python -m wardflow` is the `wardflow` command."""

from wardflow.cli.main import main

main()
