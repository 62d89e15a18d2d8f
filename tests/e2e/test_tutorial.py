"""Runs the commands of docs/tutorial.md and compares their output with the documented output."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import ROOT, find_binary

DOCS_DIRECTORY = ROOT / "docs"
TUTORIAL_PATH = DOCS_DIRECTORY / "tutorial.md"
# Matches a command and the output lines that follow it.
COMMAND_PATTERN = re.compile(r"^\$ (.*)\n(?:(?!\$ |```).*\n)*", re.MULTILINE)
DECIMAL_PATTERN = re.compile(r"(\d+\.\d+)")


def assert_text_close(actual, expected):
    """Ignores durations, and tolerates last-digit differences between instruction sets."""
    actual_parts, expected_parts = (
        DECIMAL_PATTERN.split(re.sub(r" in \S+ s:", ":", text)) for text in (actual, expected)
    )
    assert "#".join(actual_parts[::2]) == "#".join(expected_parts[::2])
    for actual_number, expected_number in zip(
        actual_parts[1::2], expected_parts[1::2], strict=True
    ):
        last_digit_unit = 10.0 ** -len(expected_number.partition(".")[2])
        assert float(actual_number) == pytest.approx(
            float(expected_number), rel=1e-4, abs=1.5 * last_digit_unit
        )


def extract_svg_text(svg_path):
    """Returns the SVG's text content: title, markers, legend and cell values."""
    return "\n".join(ElementTree.parse(svg_path).getroot().itertext())


def test_tutorial_matches_command_output(server, tmp_path):
    working_directory = shutil.copytree(DOCS_DIRECTORY / "tutorial", tmp_path / "tutorial")
    search_path = f"{find_binary('som').parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {**os.environ, "PATH": search_path, "SOM_SERVER": server.address, "OMP_NUM_THREADS": "1"}

    def run_command(match):
        command = ["bash", "-c", match[1]]
        result = subprocess.run(
            command, cwd=working_directory, env=env, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, f"{match[1]}\n{result.stderr}"
        return f"$ {match[1]}\n{result.stderr}{result.stdout}"

    actual_page = COMMAND_PATTERN.sub(run_command, TUTORIAL_PATH.read_text())
    image_names = re.findall(r"\(pictures/(.*?)\)", actual_page)
    assert image_names
    if os.environ.get("UPDATE_TUTORIAL"):
        TUTORIAL_PATH.write_text(actual_page)
        for name in image_names:
            shutil.copy(working_directory / name, DOCS_DIRECTORY / "pictures")

    assert_text_close(actual_page, TUTORIAL_PATH.read_text())
    for name in image_names:
        assert_text_close(
            extract_svg_text(working_directory / name),
            extract_svg_text(DOCS_DIRECTORY / "pictures" / name),
        )
