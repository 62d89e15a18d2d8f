"""Package installation, and the code examples in the documentation."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import ROOT
from harness.package import install_package

SMOKE_TEST_SCRIPT = """
import sys, numpy as np, somd
rows = np.random.default_rng(0).normal(size=(30_000, 3))
client = somd.Client()
model = client.train("m", rows, grid=(12, 12), feature_weights={"f0": 2}, lattice="hex")
assert model.info().settings["feature_weights"] == {"f0": 2, "f1": 1, "f2": 1}
assert model.score(rows).is_anomaly.mean() < 0.02
assert client.import_model("copy", model.export()).cells().values.shape == (144, 3)
mixed = {"x": rows[:, 0], "kind": ["a", "b"] * 15_000}
assert client.train("mixed", mixed, transforms={"x": "log"}).score(mixed).is_anomaly.mean() < 0.02
assert client.model("mixed").info().settings["transforms"] == {"x": "log"}
[explanation] = model.score({"f0": 0, "f1": 40, "f2": 0}, explain=1).explanation
print(explanation.features[0].feature, somd.__file__, {"pandas", "sklearn"} & set(sys.modules))
"""


def run_command(*command, cwd, **env):
    env = os.environ | {name: str(value) for name, value in env.items()}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_smoke_test_passes(python, site_directory, server, cwd):
    stdout = run_command(
        python,
        "-c",
        SMOKE_TEST_SCRIPT,
        cwd=cwd,
        PYTHONPATH=site_directory,
        SOM_SERVER=server.address,
    )
    assert stdout == f"f1 {site_directory}/somd/__init__.py set()\n"


@pytest.mark.external_tool
def test_wheel_works_with_minimum_dependency_versions(shared_server, tmp_path):
    """The system Python has Debian 12's libraries, the minimum supported versions."""
    assert (install_package() / "somd/py.typed").exists()
    assert_smoke_test_passes("/usr/bin/python3", install_package(), shared_server, tmp_path)


@pytest.mark.external_tool
def test_package_installs_from_git_url(shared_server, tmp_path):
    repository, site_directory = tmp_path / "repository", tmp_path / "site"
    for directory in ("client/python", "proto", "docs"):
        shutil.copytree(ROOT / directory, repository / directory)
    for name in ("pyproject.toml", "CMakeLists.txt", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    for command in ("init", "add .", "-c user.name=test -c user.email=test commit -m test"):
        run_command("git", *command.split(), cwd=repository, GIT_CONFIG_GLOBAL=os.devnull)
    offline_flags = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    pip = [sys.executable, "-m", "pip", "install", *offline_flags, "--target", site_directory]
    run_command(*pip, f"git+file://{repository}", cwd=tmp_path)
    assert_smoke_test_passes(sys.executable, site_directory, shared_server, tmp_path)


@pytest.mark.parametrize("page", ["python.md", "minisom.md"])
def test_documentation_examples_run(page, server, tmp_path, monkeypatch):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert examples
    shutil.copy(ROOT / "docs/tutorial/iris.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOM_SERVER", server.address)
    namespace = {}
    exec(compile("\n".join(examples), page, "exec"), namespace)
    namespace.clear()  # Deletes temporary models before the server stops.
