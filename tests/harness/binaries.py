"""Locates and runs the binaries of a build."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN_DIRECTORY = Path(os.environ.get("SOM_BIN_DIR", ROOT / "build/bin")).resolve()

_SANITIZER_REPORT_PATTERN = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")


def find_binary(name: str) -> Path:
    """Returns the path of the product, test or benchmark binary `name`."""
    for directory in (BIN_DIRECTORY, BIN_DIRECTORY.parent / "tests/bin"):
        if (directory / name).exists():
            return directory / name
    raise FileNotFoundError(f"{name} is not in {BIN_DIRECTORY}: build it, or set SOM_BIN_DIR")


def assert_no_sanitizer_report(stderr: str) -> None:
    if _SANITIZER_REPORT_PATTERN.search(stderr):
        raise AssertionError(f"sanitizer report in stderr:\n{stderr}")


def run_binary(
    name: str,
    *args: object,
    stdin: str | bytes = b"",
    env: Mapping[str, str] | None = None,
    check: bool = True,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs the binary `name`. A crash or a sanitizer report raises even if `check` is false."""
    command = [str(arg) for arg in (find_binary(name), *args)]
    result = subprocess.run(
        command,
        input=stdin.encode() if isinstance(stdin, str) else stdin,
        capture_output=True,
        env={**os.environ, **(env or {})},
        timeout=timeout,
        check=False,
    )
    stdout, stderr = (
        data.decode(errors="surrogateescape") for data in (result.stdout, result.stderr)
    )
    assert_no_sanitizer_report(stderr)
    if result.returncode < 0 or (check and result.returncode != 0):
        raise AssertionError(f"{' '.join(command)} exited with {result.returncode}:\n{stderr}")
    return subprocess.CompletedProcess(command, result.returncode, stdout, stderr)


def make_self_signed_certificate(directory: Path, name: str) -> tuple[Path, Path]:
    """Creates a certificate for 127.0.0.1 and "somd". Returns the certificate and key paths."""
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1"
    subject_args = ["-subj", f"/CN={name}", "-addext", "subjectAltName=DNS:somd,IP:127.0.0.1"]
    output_args = ["-out", str(certificate), "-keyout", str(key)]
    subprocess.run([*command.split(), *subject_args, *output_args], check=True, capture_output=True)
    return certificate, key
