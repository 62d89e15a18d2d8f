"""A real somd process on loopback."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import grpc
from google.protobuf.wrappers_pb2 import Int32Value, StringValue

from harness.api import pb
from harness.binaries import assert_no_sanitizer_report, find_binary, run_binary
from harness.http_client import Response, send_http_request
from harness.polling import TIMEOUT_SECONDS, wait_until

_GRPC_ADDRESS_PATTERN = re.compile(r"listening on (\S+:\d+)")
_HTTP_ADDRESS_PATTERN = re.compile(r"serving HTTP at (https?://(\S+:\d+))")
_CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
_HEALTH_STATES = ["UNKNOWN", "SERVING", "NOT_SERVING"]


class Server:
    """Starts somd on a free port and waits until it reports SERVING. A context manager.

    On exit, stops the process and raises on a crash, a nonzero exit code or a sanitizer report.
    `http_address`, `url` and `send_http_request` require the flags `--http 127.0.0.1:0`.
    """

    http_address: str
    url: str
    process: subprocess.Popen[bytes]
    channel: grpc.Channel
    stub: Any

    def __init__(
        self,
        *flags: object,
        data_dir: Path | None = None,
        env: Mapping[str, str] | None = None,
        credentials: grpc.ChannelCredentials | None = None,
    ) -> None:
        self._temp_directory = Path(tempfile.mkdtemp(prefix="somd-"))
        self._log_path = self._temp_directory / "stderr"
        self._env = {**os.environ, **(env or {})}
        self._credentials = credentials
        self._is_expected_running = False
        self.flags = [str(flag) for flag in flags]
        self.data_dir = data_dir or self._temp_directory / "data"
        self.address = "127.0.0.1:0"
        try:
            self.start()
        except BaseException:
            shutil.rmtree(self._temp_directory)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._is_expected_running:
                self.stop()
        finally:
            shutil.rmtree(self._temp_directory)

    @property
    def log(self) -> str:
        """The stderr output of the most recently started process."""
        return self._log_path.read_text(errors="replace")

    def start(self) -> None:
        """Starts the process, reusing `address` and `data_dir`. Replaces `channel` and `stub`."""
        command = [find_binary("somd"), "--listen", self.address, "--data-dir", self.data_dir]
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [*map(str, command), *self.flags],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env=self._env,
            )
        try:
            self.address = self._wait_for_startup(lambda: _GRPC_ADDRESS_PATTERN.search(self.log))[1]
            if match := _HTTP_ADDRESS_PATTERN.search(self.log):
                self.url, self.http_address = match.groups()
                # Keeps the port across restarts: the last --http overrides earlier ones.
                self.flags += ["--http", self.http_address]
            self.channel = self.connect()
            self._wait_for_startup(lambda: self.check_health() == "SERVING")
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise
        self.stub = pb.SomServiceStub(self.channel)
        self._is_expected_running = True

    def stop(self) -> None:
        """Sends SIGTERM and asserts exit code 0."""
        self._is_expected_running = False
        self.channel.close()
        self._assert_running()
        self.process.terminate()
        self.wait_for_exit()

    def wait_for_exit(self) -> None:
        """Waits for an already signaled process to exit, and asserts exit code 0."""
        self._is_expected_running = False
        try:
            exit_code = self.process.wait(TIMEOUT_SECONDS)
        finally:
            self.kill()
        if exit_code != 0:
            raise AssertionError(f"somd exited with {exit_code}:\n{self.log}")

    def kill(self) -> None:
        """Sends SIGKILL."""
        if self._is_expected_running:
            self._assert_running()
        self._is_expected_running = False
        self.process.kill()
        self.process.wait()
        self.channel.close()
        assert_no_sanitizer_report(self.log)

    @contextmanager
    def suspend(self) -> Iterator[None]:
        """Stops the process with SIGSTOP for the duration of a `with` block."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)  # SIGSTOP delivery is asynchronous.
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def connect(self) -> grpc.Channel:
        """Opens a channel with a dedicated connection."""
        options = [*_CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        if self._credentials:
            return grpc.secure_channel(self.address, self._credentials, options)
        return grpc.insecure_channel(self.address, options)

    def check_health(self, service: str = "") -> str:
        """Returns the gRPC health status of `service`, such as "SERVING"."""
        # These wrappers are wire-compatible with the health messages, so no codegen is needed.
        rpc = self.channel.unary_unary(
            "/grpc.health.v1.Health/Check", StringValue.SerializeToString, Int32Value.FromString
        )
        response = rpc(StringValue(value=service), timeout=TIMEOUT_SECONDS, wait_for_ready=True)
        return str(_HEALTH_STATES[response.value])

    def send_http_request(
        self, method: str, path: str, body: Any = None, **options: Any
    ) -> Response:
        """Sends one request to `http_address`. `options` go to `http_client.send_http_request`."""
        return send_http_request(self.http_address, method, path, body, **options)

    def run_cli(self, *args: object, **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs `som` against this server. `options` go to `run_binary`."""
        return run_binary("som", "--server", self.address, *args, **options)

    def get_memory_bytes(self, field: str = "VmRSS") -> int:
        """Returns `field` of /proc/PID/status: "VmRSS" is the current RSS, "VmHWM" the peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition(f"{field}:")[2].split()[0])

    def _assert_running(self) -> None:
        if self.process.poll() is not None:
            raise AssertionError(
                f"somd exited unexpectedly with {self.process.returncode}:\n{self.log}"
            )

    def _wait_for_startup[T](self, condition: Callable[[], T | None]) -> T:
        def poll_while_running() -> T | None:
            self._assert_running()
            return condition()

        try:
            return wait_until(poll_while_running, poll_interval=0.002)
        except TimeoutError as error:
            raise TimeoutError(f"somd did not become ready:\n{self.log}") from error
