"""Installs the Python package from its wheel."""

import atexit
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from harness.binaries import ROOT


@cache
def install_package() -> Path:
    """Builds and unpacks the wheel. Adds the parent of `somd` to sys.path and returns it."""
    temp_directory = Path(tempfile.mkdtemp(prefix="somd-package-"))
    atexit.register(shutil.rmtree, temp_directory)
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(temp_directory), versions=["standard"])
    shutil.unpack_archive(wheel, temp_directory / "site", "zip")
    sys.path.insert(0, str(temp_directory / "site"))
    return temp_directory / "site"
