"""One exception class per gRPC status code."""


class SomError(Exception):
    """Base class. Raised directly for status codes without a subclass, such as INTERNAL."""


class InvalidArgumentError(SomError, ValueError):
    """A name, setting or table is invalid."""


class NotFoundError(SomError, LookupError):
    """The model, version or job does not exist."""


class FailedPreconditionError(SomError):
    """The model does not support the operation, or the server is read-only."""


class ResourceExhaustedError(SomError):
    """A server limit was exceeded, or the server's disk is full."""


class AbortedError(SomError):
    """A concurrent RPC modified the model, or a server restart interrupted the job."""


class CancelledError(SomError):
    """The job or the RPC was cancelled."""


class UnauthenticatedError(SomError):
    """The token is missing or invalid."""


class PermissionDeniedError(SomError):
    """The operation requires a token with the write role."""


class UnavailableError(SomError, ConnectionError):
    """The server is unreachable, after any safe retries."""


class DeadlineExceededError(SomError, TimeoutError):
    """The server did not respond within the timeout."""


class SomWarning(UserWarning):
    """A warning from a successful RPC, for example that a column was excluded from training."""


ERROR_CLASS_BY_STATUS: dict[str, type[SomError]] = {
    "INVALID_ARGUMENT": InvalidArgumentError,
    "NOT_FOUND": NotFoundError,
    "FAILED_PRECONDITION": FailedPreconditionError,
    "RESOURCE_EXHAUSTED": ResourceExhaustedError,
    "ABORTED": AbortedError,
    "CANCELLED": CancelledError,
    "UNAUTHENTICATED": UnauthenticatedError,
    "PERMISSION_DENIED": PermissionDeniedError,
    "UNAVAILABLE": UnavailableError,
    "DEADLINE_EXCEEDED": DeadlineExceededError,
}
