"""The layering check that scripts/lint runs."""

import subprocess
import sys

import pytest

from harness import ROOT

LAYERS = {"core": ["util", "model"], "server": ["storage", "http"], "client": ["lib"], "mpi": []}


def run_check(root, source, header):
    for component, layers in LAYERS.items():
        (root / component).mkdir()
        calls = "".join(f"add_subdirectory({layer})\n" for layer in layers)
        (root / component / "CMakeLists.txt").write_text(calls)
    (root / source).parent.mkdir(exist_ok=True)
    (root / source).write_text(f'#pragma once\n#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts/check_includes.py", root]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("core/model/a.h", "core/util/b.h"),
        ("core/model/a.h", "core/model/b.h"),
        ("server/storage/a.h", "core/model/b.h"),
        ("server/main.cc", "server/http/b.h"),
        ("client/lib/a.cc", "core/util/b.h"),
        ("mpi/main.cc", "client/lib/b.h"),
    ],
)
def test_downward_include_is_accepted(tmp_path, source, header):
    assert run_check(tmp_path, source, header).returncode == 0


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("core/util/a.h", "core/model/b.h"),
        ("core/util/a.h", "../model/b.h"),
        ("core/model/a.h", "server/storage/b.h"),
        ("core/model/a.h", "grpcpp/grpcpp.h"),
        ("core/unlisted/a.h", "core/util/b.h"),
        ("server/storage/a.h", "server/http/b.h"),
        ("server/storage/a.h", "server/daemon.h"),
        ("client/lib/a.cc", "core/model/b.h"),
        ("mpi/main.cc", "server/storage/b.h"),
    ],
)
def test_upward_include_is_reported_with_its_location(tmp_path, source, header):
    result = run_check(tmp_path, source, header)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{source}:2: ")
