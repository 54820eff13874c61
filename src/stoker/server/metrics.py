"""Figures for Prometheus. None of them names a project."""

from collections import Counter as Tally

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from stoker.base.errors import StokerError
from stoker.worker.worker import Worker


class Metrics:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        labels = ["api", "method", "route", "status"]
        self._requests = Counter("stoker_requests", "Answered.", labels, registry=registry)
        self._seconds = Histogram(
            "stoker_request_seconds", "To answer.", ["api"], registry=registry
        )
        self._owners = Gauge(
            "stoker_owners", "In the state.", ["sort", "status"], registry=registry
        )
        self._looked = Gauge(
            "stoker_last_look_timestamp_seconds",
            "When work was last looked for.",
            registry=registry,
        )

    def count(self, api: str, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(api, method, route, status).inc()
        self._seconds.labels(api).observe(seconds)

    def text(self) -> bytes:
        self._looked.set(self._worker.looked_at)
        self._owners.clear()
        try:
            outlines = self._worker.store.outlines()
        except StokerError:  # The rest is worth the more for that.
            outlines = []
        for labels, count in Tally((each.sort, each.status) for each in outlines).items():
            self._owners.labels(*labels).set(count)
        return generate_latest(self._registry)
