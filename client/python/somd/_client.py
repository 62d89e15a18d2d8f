"""The `Client` class: training, jobs and model version management."""

import copy
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

from somd._calls import Calls
from somd._channel import Channel
from somd._errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    SomError,
    UnavailableError,
)
from somd._job import Job, JobEvent
from somd._model import Model
from somd._options import ClientOptions, FilePath
from somd._progress import emit_warnings
from somd._proto import Message, make_message, to_dataclass
from somd._results import Drift, Learning, ModelInfo
from somd._settings import Settings, settings_to_proto
from somd._table import CHUNK_BYTES, Batches, Column, Rows, Table, read_table
from somd._upload import Upload

_MAX_TIMEOUT_SECONDS = 365 * 24 * 3600.0  # Caps math.inf, which would overflow a deadline.


class TrainOptions(Settings, total=False):
    """The keyword arguments of `Client.train`: all of `Settings`, plus these."""

    features: Sequence[str] | None
    """Column names for an array. Default: f0, f1, ..."""
    labels: Column | None
    """The class label of each row. Labels are stored as strings."""
    weights: Column | None
    """The sample weight of each row: weight 2 counts as two rows."""
    staged: bool
    """Store the version without serving it until it is promoted."""
    allow_new_features: bool
    """Allow features that differ from those of the served version."""
    request_id: str | None
    """Idempotency key: a repeated ID does not train again. Default: a new ID for each call."""


class Client:
    """A connection to somd. Thread-safe; create one and reuse it.

    Args:
        server: HOST:PORT, or multiple servers to load-balance: IP:PORT,IP:PORT or dns:///NAME:PORT.
            Default: $SOM_SERVER, or 127.0.0.1:50051.
        timeout: Seconds per unary RPC including retries, or per message of a stream.
        options: Retries, TLS and tokens; see `ClientOptions`.
    """

    def __init__(
        self, server: str | None = None, *, timeout: float = 60, **options: Unpack[ClientOptions]
    ) -> None:
        self._calls = Calls(Channel(server, options), _validate_timeout(timeout))

    def __repr__(self) -> str:
        return f"<somd.Client of {self._calls.channel.options.server}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection. A later RPC reopens it."""
        self._calls.channel.close()

    def with_timeout(self, seconds: float) -> Self:
        """Returns a client that shares this connection and has a timeout of `seconds`."""
        client = copy.copy(self)
        client._calls = replace(self._calls, timeout=_validate_timeout(seconds))
        return client

    def model(self, name: str, version: int | None = None) -> Model:
        """Returns a handle without an RPC. If `version` is None, it tracks the served version."""
        return Model(self._calls, name, version)

    def train(
        self,
        name: str,
        rows: Batches,
        *,
        progress: bool | None = None,
        **options: Unpack[TrainOptions],
    ) -> Model:
        """Trains and returns the next version of model `name`. Ctrl-C cancels the job.

        Args:
            rows: An array, a data frame, or an iterator of them. NaN marks a missing value.
                Text columns become categorical features.
            progress: Whether to show a progress bar. Default: only in a terminal or notebook.
            options: Such as grid=(8, 6) or labels="species"; see `TrainOptions`.
        """
        job = self.start_training(name, rows, **options)
        try:
            return job.wait(progress=progress)
        except KeyboardInterrupt:
            with suppress(SomError):
                job.cancel()
            raise
        except (UnavailableError, DeadlineExceededError) as error:
            error.add_note(f"The job may still be running; see client.job({job.id!r}).")
            raise

    def start_training(self, name: str, rows: Batches, **options: Unpack[TrainOptions]) -> Job:
        """Like `train`, but returns as soon as the upload completes."""
        settings: Any = dict(options)
        column_arguments = {
            key: settings.pop(key, None) for key in ("features", "labels", "weights")
        }
        request = make_message(
            "TrainRequest",
            model=name,
            staged=settings.pop("staged", None),
            allow_new_features=settings.pop("allow_new_features", None),
            request_id=settings.pop("request_id", None) or uuid.uuid4().hex,
            settings=settings_to_proto(settings),
        )
        start_model = request.settings.start_model
        model_features = self.model(start_model).info().features if start_model else None
        read_batch = partial(
            _read_training_table,
            model_features=model_features,
            categorical=request.settings.categorical_columns,
            **column_arguments,
        )
        upload = Upload(request, rows, read_batch)
        return Job(self._calls, upload.send_with_retries(self._calls, "TrainStream").job)

    def job(self, job_id: str) -> Job:
        return Job(self._calls, job_id)

    def jobs(self) -> list[JobEvent]:
        """Returns the latest event of each unfinished or recent job, oldest job first."""
        response = self._calls.call_unary("ListJobs", make_message("ListJobsRequest"))
        return [to_dataclass(JobEvent, event) for event in response.jobs]

    def models(self) -> list[ModelInfo]:
        """Returns each model's served version. Warns about stored files that failed to load."""
        response = self._calls.call_unary("ListModels", make_message("ListModelsRequest"))
        emit_warnings(response.problems)
        return [ModelInfo._from_proto(info) for info in response.models]

    def versions(self, name: str) -> list[ModelInfo]:
        """Returns the retained versions of model `name`, oldest first."""
        response = self._calls.call_unary(
            "ListVersions", make_message("ListVersionsRequest", model=name)
        )
        return [ModelInfo._from_proto(info) for info in response.versions]

    def promote(self, name: str, version: int | None = None) -> Model:
        """Serves and returns `version`. Default: the staged version if any, else the newest."""
        request = make_message("PromoteRequest", model=name, version=version)
        return self._make_model_handle(self._calls.call_unary_once("Promote", request))

    def rollback(self, name: str) -> Model:
        """Serves and returns the previously served version."""
        request = make_message("RollBackRequest", model=name)
        return self._make_model_handle(self._calls.call_unary_once("RollBack", request))

    def delete(self, name: str) -> None:
        """Deletes all versions of model `name`."""
        self._calls.call_unary_once("DeleteModel", make_message("DeleteModelRequest", model=name))

    def import_model(
        self,
        name: str,
        source: bytes | FilePath,
        *,
        staged: bool = False,
        allow_new_features: bool = False,
    ) -> Model:
        """Imports `source`, a somd export or SOM_PAK codebook, as the next version of `name`."""
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
        header = {"model": name, "staged": staged, "allow_new_features": allow_new_features}
        requests = (
            make_message("ImportModelRequest", data=data[offset : offset + CHUNK_BYTES], **header)
            for offset in range(0, max(len(data), 1), CHUNK_BYTES)
        )
        info = self._calls.call_client_stream_once("ImportModel", requests)
        emit_warnings(info.warnings)
        return self._make_model_handle(info)

    def drift(self, name: str) -> Drift:
        """Compares the recently scored rows with the served version's training rows."""
        request = make_message("GetDriftRequest", model=name)
        return Drift._from_proto(self._calls.call_unary("GetDrift", request))

    def learn(
        self,
        name: str,
        rows: Batches,
        *,
        weights: Column | None = None,
        half_life_rows: float | None = None,
        publish_every_rows: int | None = None,
        accept_flagged: bool = False,
        on_publish: Callable[[Learning], object] | None = None,
    ) -> Learning:
        """Updates the served version from new rows, and returns the last report.

        Args:
            rows: An array, a data frame, or a possibly infinite iterator of them.
            half_life_rows: The number of new rows after which an old row's weight is halved.
            publish_every_rows: The number of rows between published versions. Default: 10,000.
            accept_flagged: Also learn from anomalous rows, such as after a real distribution shift.
            on_publish: Called with each report, between batches.
        """
        subsequent_request = make_message("LearnRequest", accept_flagged=accept_flagged)
        first_request = make_message(
            "LearnRequest",
            model=name,
            half_life_rows=half_life_rows,
            publish_every_rows=publish_every_rows,
            accept_flagged=accept_flagged,
        )
        upload = Upload(
            first_request,
            rows,
            self.model(name)._make_table_reader(weights=weights),
            subsequent_request,
        )
        report = to_dataclass(Learning, make_message("LearnResponse"))
        with closing(
            self._calls.call_stream_once("Learn", upload.generate_requests())
        ) as responses:
            for response in responses:
                first_error = upload.restore_row_error(response.first_error)
                report = to_dataclass(Learning, response, first_error=first_error)
                if on_publish:
                    on_publish(report)
        return report

    def _make_model_handle(self, info: Message) -> Model:
        return self.model(info.name, info.version)


def _validate_timeout(timeout: float) -> float:
    if not timeout > 0:
        raise InvalidArgumentError(f"timeout must be > 0 seconds, got {timeout}")
    return min(timeout, _MAX_TIMEOUT_SECONDS)


def _read_training_table(
    rows: Rows,
    model_features: Sequence[str] | None,
    categorical: Sequence[str],
    features: Sequence[str] | None,
    labels: Column | None,
    weights: Column | None,
) -> Table:
    table = read_table(
        rows, model_features, labels=labels, weights=weights, categorical=categorical
    )
    if table.is_one_dimensional:
        raise InvalidArgumentError(
            "rows must be 2-D for training, got 1-D; for one feature, use .reshape(-1, 1) "
            "or .to_frame()"
        )
    if features is None:
        return table
    if table.column_names:
        raise InvalidArgumentError("features must be None if rows has column names")
    if isinstance(features, str) or len(features) != table.values.shape[1]:
        raise InvalidArgumentError(
            f"features must be a sequence of {table.values.shape[1]} column names, "
            f"got {features!r:.60}"
        )
    return replace(table, column_names=[str(name) for name in features])
