"""Tests the output of `cmake --install`. scripts/check-packages runs the slow package tests."""

import os
import subprocess
import sys

import pytest

from harness import ROOT, find_binary

pytestmark = pytest.mark.external_tool


def run_command(*command, **options):
    """Runs `command` and returns its stdout."""
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An install prefix that was relocated after installation."""
    directory = tmp_path_factory.mktemp("install")
    run_command(
        "cmake", "--install", find_binary("somd").parents[1], "--prefix", directory / "original"
    )
    return (directory / "original").rename(directory / "moved")


@pytest.mark.parametrize("name", ["som", "somd"])
def test_binaries_load_bundled_runtime_libraries(prefix, name):
    libraries = run_command("ldd", prefix / "bin" / name)
    for runtime in ("libstdc++.so.6", "libgcc_s.so.1"):
        assert f"{runtime} => {prefix}/bin/../lib/somd/{runtime}" in libraries
    assert "libmpi" not in libraries
    assert run_command(prefix / "bin" / name, "--version").startswith(name)


def test_installed_proto_files_compile(prefix, tmp_path):
    proto_directory = prefix / "share/somd/proto"
    run_command("protoc", "-I", proto_directory, "-o", tmp_path / "api", "som/v1/service.proto")
    assert b"SomService" in (tmp_path / "api").read_bytes()


def test_consumer_project_finds_links_and_runs_client(prefix, tmp_path):
    # sys.prefix contains a different gRPC installation, which CMake would find through PATH.
    search_path = [
        directory for directory in os.get_exec_path() if not directory.startswith(sys.prefix)
    ]
    env = {**os.environ, "PATH": os.pathsep.join(search_path), "CMAKE_PREFIX_PATH": str(prefix)}
    run_command("cmake", "-S", ROOT / "tests/packages/consumer", "-B", tmp_path, "-GNinja", env=env)
    run_command("cmake", "--build", tmp_path, env=env)
    assert run_command(tmp_path / "checkout", input="no order\n") == "reject (unreadable)\n"


@pytest.mark.parametrize(
    ("command_line", "expected_completions"),
    [
        ("som sc", "score"),
        ("som --server host:1 tr", "train"),
        ("som --token-file train ro", "rollback"),
        ("som train m --lat", "--lattice"),
        ("som train m --tls-c", "--tls-ca --tls-cert"),
        ("som train m --lattice ", "rect hex"),
        ("som train m --lattice=h", "hex"),
        ("som train m --separator ", "tab space"),
        ("som train m --method l", "local"),
        ("som train m --transform ", ""),
        ("som plot score h", "hits"),
        ("som plot --version 2 m u", "umatrix"),
        ("som train m --epochs ", ""),
        ("somd --max-me", "--max-memory --max-message-size"),
        ("somd --read-only --log-format ", "text json"),
    ],
)
def test_bash_completes_commands_options_and_choices(prefix, command_line, expected_completions):
    script = """
        source "$1"; COMP_LINE=$2 COMP_POINT=${#2}
        _somd_complete "$3" "${2##*[ =]}"; echo "${COMPREPLY[*]}"
    """
    name = command_line.split()[0]
    completion_script = prefix / "share/bash-completion/completions" / name
    output = run_command(
        "bash", "-c", script, "-", completion_script, command_line, find_binary(name)
    )
    assert output.strip() == expected_completions
