"""Server fixtures. A test fails if its server crashes or logs a sanitizer report."""

from contextlib import ExitStack

import pytest

from harness import Server


@pytest.fixture
def start_server():
    """A factory that takes the arguments of `Server`. Stops its servers at teardown."""
    with ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(Server(*flags, **options))


@pytest.fixture
def server(start_server):
    """A server with default flags and no models."""
    return start_server()


@pytest.fixture(scope="module")
def shared_server():
    """One server shared by all tests in a module."""
    with Server() as server:
        yield server
