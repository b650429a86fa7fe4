"""A user's own classes and functions. `sources` finds and keeps their code, and only `running` imports it."""
