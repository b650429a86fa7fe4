"""Self-contained HTML pages, drawn from aggregate results."""
