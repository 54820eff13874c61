"""Figures for Prometheus. None of them names a project."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from stoker.base.errors import StokerError
from stoker.cloud.errors import FAILED_CALLS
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
        registry.register(self)

    def count(self, api: str, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(api, method, route, status).inc()
        self._seconds.labels(api).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        worker = self._worker
        failed = CounterMetricFamily(
            "stoker_cloud_call_failures",
            "Calls with no usable answer.",
            labels=["service", "cause"],
        )
        for labels, count in FAILED_CALLS.items():
            failed.add_metric(labels, count)
        yield failed
        yield GaugeMetricFamily(
            "stoker_last_look_timestamp_seconds", "When work was last looked for.", worker.looked_at
        )
        yield GaugeMetricFamily(
            "stoker_queue_age_seconds",
            "How long the oldest change that nobody is at work on has waited.",
            self._age(worker.waiting_since),
        )
        with suppress(StokerError):  # The other figures matter most when the state is away.
            yield from self._of_the_state()

    def _of_the_state(self) -> Iterator[Metric]:
        census = self._worker.census()
        owners = GaugeMetricFamily("stoker_owners", "In the state.", labels=["sort", "status"])
        for sort, status, count in census.by_status:
            owners.add_metric([sort, status], count)
        yield owners
        yield GaugeMetricFamily("stoker_blocked_owners", "Held up by a blocker.", census.blocked)
        yield GaugeMetricFamily(
            "stoker_dead_authorities", "Owners that need credentials.", census.without_credentials
        )
        yield GaugeMetricFamily(
            "stoker_webhook_age_seconds",
            "How long the oldest message for a webhook has waited.",
            self._age(census.oldest_message),
        )

    def _age(self, since: float | None) -> float:
        return 0 if since is None else max(0, self._worker.clock.now() - since)
