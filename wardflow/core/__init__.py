"""What every part stands on: the workspace, its files and locks, jobs, errors and the `Branch` interface."""
