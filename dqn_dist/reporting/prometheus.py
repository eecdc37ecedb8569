"""A run's progress as a Prometheus endpoint on loopback."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from dqn_dist.errors import InputError
from dqn_dist.reporting.view import View
from dqn_dist.runs.progress import Progress

# Series, then the field of `Progress` behind it and its help.
SERIES = {
    "dqn_frames_total": ("frames", "Emulator frames played."),
    "dqn_updates_total": ("updates", "Optimiser steps taken."),
    "dqn_samples_total": ("samples", "Samples trained on."),
    "dqn_games_total": ("games", "Training games finished."),
    "dqn_score": ("score", "Mean score of the last 100 training games."),
    "dqn_evaluation_score": ("evaluation_score", "Mean score of the latest evaluation."),
    "dqn_epsilon": ("epsilon", "Mean chance of a random action."),
    "dqn_loss": ("loss", "Mean loss of the latest updates."),
    "dqn_max_q": ("q", "Mean largest Q-value of the latest sampled states."),
    "dqn_replay_steps": ("replay_steps", "Steps in the replay."),
    "dqn_replay_bytes": ("replay_bytes", "Compressed size of the replay."),
    "dqn_actors_waiting_ratio": ("actors_waiting", "Recent share of actors' time without credit."),
    "dqn_learner_waiting_ratio": ("learner_waiting", "Recent share of time with no update owed."),
    "dqn_restarts_total": ("restarts", "Processes replaced after a fault."),
    "dqn_pending_uploads": ("pending_uploads", "Files waiting to reach the store."),
}


class MetricsView(View):
    url: str

    def __init__(self) -> None:
        self._progress: Progress | None = None

    def glance(self, progress: Progress) -> None:
        self._progress = progress

    def collect(self) -> Iterator[Metric]:
        progress = self._progress
        for name, (field, text) in SERIES.items():
            if (value := getattr(progress, field, None)) is not None:
                family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                yield family(name, text, value)


@contextmanager
def metrics_view(port: int) -> Iterator[MetricsView]:
    """Serve on `port`, or on any free one if that is 0."""
    view, registry = MetricsView(), CollectorRegistry()
    registry.register(view)
    try:
        server, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise InputError(
            f"Cannot serve metrics on port {port}: {error.strerror}. Choose another --metrics-port."
        ) from error
    view.url = f"http://127.0.0.1:{server.server_port}/metrics"
    with server:
        try:
            yield view
        finally:
            server.shutdown()
