"""Imports the package from a freshly built wheel, and provides clients of real servers."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pandas as pd
import pytest

from e2e.conftest import server, shared_server, start_server  # noqa: F401
from harness import ROOT
from harness.package import install_package

install_package()

import somd  # noqa: E402


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.external_tool)


@pytest.fixture(scope="module")
def client(shared_server):  # noqa: F811
    with somd.Client(shared_server.address) as client:
        yield client


@pytest.fixture(scope="session")
def iris():
    return pd.read_csv(ROOT / "docs/tutorial/iris.csv")


@pytest.fixture(scope="module")
def model(client, iris):
    return client.train("iris", iris, labels="species", grid=(8, 6))


class FaultInjectionProxy(grpc.GenericRpcHandler):
    """Forwards RPCs to a server. `on_response` runs before each response, and may abort the RPC."""

    def __init__(self, channel):
        self.channel = channel
        self.called_methods = []
        self.on_response = lambda method, context: None

    def service(self, details):
        method = details.method.rpartition("/")[2]

        def forward_call(requests, context):
            self.called_methods.append(method)
            try:
                for response in self.channel.stream_stream(details.method)(requests):
                    self.on_response(method, context)
                    yield response
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(forward_call)

    def drop_response(self, target_method, response_number=1):
        """Aborts with UNAVAILABLE instead of forwarding a response that the server has sent."""
        response_methods = []

        def abort_on_match(method, context):
            response_methods.append(method)
            if method == target_method and response_methods.count(method) == response_number:
                context.abort(grpc.StatusCode.UNAVAILABLE, "connection lost")

        self.on_response = abort_on_match


@pytest.fixture
def proxy(shared_server):  # noqa: F811
    proxy = FaultInjectionProxy(shared_server.channel)
    proxy_server = grpc.server(ThreadPoolExecutor(8), [proxy])
    address = f"127.0.0.1:{proxy_server.add_insecure_port('127.0.0.1:0')}"
    proxy_server.start()
    with somd.Client(address) as proxy.client:
        yield proxy
    proxy_server.stop(None).wait()
