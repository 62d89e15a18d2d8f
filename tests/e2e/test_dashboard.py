"""Runs the browser tests in tests/dashboard against a server, in Chromium."""

import os
import subprocess

import pytest

from harness import ROOT, find_binary

pytestmark = pytest.mark.external_tool

READ_TOKEN, WRITE_TOKEN = "reader-0123456789abcdef", "writer-0123456789abcdef"


def run_browser_tests(file_name, server, **extra_env):
    env = {
        "SOM_BINARY": find_binary("som"),
        "SOM_SERVER": server.address,
        "DASHBOARD_URL": server.url,
    }
    command = ["node", ROOT / "tests/dashboard" / file_name]
    subprocess.run(command, env=os.environ | env | extra_env, check=True)


def test_dashboard_tracks_training_and_escapes_markup(start_server, tmp_path):
    (tmp_path / "tokens").write_text(f"read {READ_TOKEN}\nwrite {WRITE_TOKEN}\n")
    server = start_server("--http", "127.0.0.1:0", "--token-file", tmp_path / "tokens")
    run_browser_tests("navigation.test.js", server, SOM_TOKEN=WRITE_TOKEN, READ_TOKEN=READ_TOKEN)


def test_cross_origin_page_cannot_read_or_modify_state(start_server):
    run_browser_tests("origins.test.js", start_server("--http", "127.0.0.1:0"))
