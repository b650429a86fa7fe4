"""Counts and times for Prometheus. Their labels are wardflow's own words, never a caller's."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from wardflow.api.messages import Answer


class Metrics:
    def __init__(self) -> None:
        own = self._registry = CollectorRegistry()
        self._requests = Counter("wardflow_requests", "Requests to score.", ["route", "status"], registry=own)
        self._seconds = Histogram("wardflow_answer_seconds", "Time to a score.", ["route"], registry=own)
        self._scores = Counter("wardflow_scores", "Rows answered.", ["version", "result"], registry=own)
        self.open_requests = Gauge("wardflow_open_requests", "Requests that wait or run.", registry=own)

    def count(self, route: str, answer: Answer, seconds: float) -> None:
        self._requests.labels(route, answer.status).inc()
        if answer.version:
            self._seconds.labels(route).observe(seconds)
        for result, rows in answer.results.items():
            self._scores.labels(answer.version, result).inc(rows)

    def text(self) -> bytes:
        return generate_latest(self._registry)
