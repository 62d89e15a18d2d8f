"""Training jobs, which run on the server independently of any client."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from somd._calls import Backoff, Calls
from somd._errors import DeadlineExceededError, SomError, UnavailableError
from somd._model import Model
from somd._progress import ProgressBar, emit_warnings
from somd._proto import make_message, to_dataclass


@dataclass(frozen=True)
class JobEvent:
    """A job state change (queued or ended) or a completed epoch."""

    job: str
    index: int
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    model: str
    epoch: int
    epochs: int
    sigma: float
    learning_rate: float
    quantization_error: float | None
    elapsed_seconds: float
    warnings: tuple[str, ...]
    topographic_error: float | None
    train_seconds: float | None
    version: int
    error: str

    @property
    def has_ended(self) -> bool:
        return self.state in ("succeeded", "failed", "cancelled")


class Job:
    """A handle to a training job, returned by `Client.start_training` and `Client.job`."""

    def __init__(self, calls: Calls, job_id: str) -> None:
        self.id = job_id
        self._calls = calls

    def __repr__(self) -> str:
        return f"<somd.Job {self.id}>"

    def events(self) -> Iterator[JobEvent]:
        """Yields each event exactly once, in order. Raises if the job does not succeed.

        Blocks while the job runs, and resumes after a connection loss.
        """
        channel = self._calls.channel
        backoff = Backoff(channel)
        next_index = 0
        while True:
            # An epoch may exceed any timeout, so replay the last event as a liveness check.
            request = make_message(
                "WatchJobRequest", job=self.id, from_event=max(next_index - 1, 0)
            )
            last_event = None
            try:
                for message in channel.call_stream("WatchJob", [request], self._calls.timeout):
                    last_event = to_dataclass(JobEvent, message)
                    if last_event.index >= next_index or last_event.has_ended:
                        next_index, backoff = last_event.index + 1, Backoff(channel)
                        yield last_event
                    if last_event.state == "succeeded":
                        return
                raise SomError(f"the WatchJob stream closed before job {self.id} ended")
            except DeadlineExceededError:
                if last_event is None or last_event.has_ended:
                    raise
            except UnavailableError:
                if (last_event and last_event.has_ended) or not backoff.wait_for_retry():
                    raise

    def wait(self, *, progress: bool | None = None) -> Model:
        """Waits for the job to end, and returns the trained version.

        Args:
            progress: Whether to show a progress bar. Default: only in a terminal or notebook.
        """
        warnings: list[str] = []
        with ProgressBar(progress) as bar:
            for event in self.events():
                warnings += event.warnings
                bar.update(event.model, _get_completed_fraction(event), _format_progress(event))
        emit_warnings(warnings)
        return Model(self._calls, event.model, event.version)

    def cancel(self) -> JobEvent:
        """Cancels the job unless it has already ended. Returns its last event."""
        request = make_message("CancelJobRequest", job=self.id)
        return to_dataclass(JobEvent, self._calls.call_unary("CancelJob", request))


def _get_completed_fraction(event: JobEvent) -> float:
    return 1 if event.state == "succeeded" else event.epoch / max(event.epochs, 1)


def _format_progress(event: JobEvent) -> str:
    if event.state not in ("running", "succeeded"):
        return event.state
    qe_text = "" if event.quantization_error is None else f"  QE {event.quantization_error:.4g}"
    return f"epoch {event.epoch}/{event.epochs}{qe_text}  {event.elapsed_seconds:.1f} s"
