"""`wardflow api`: scores over HTTP, for a hospital's interface engine."""
