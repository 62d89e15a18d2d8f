"""Runs som-mpi under Open MPI on localhost."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.binaries import assert_no_sanitizer_report, find_binary

_LEAK_SUPPRESSIONS_PATH = Path(__file__).resolve().with_name("openmpi.supp")

_ENVIRONMENT = {
    # Open MPI has no frame pointers, so only the slow unwinder reaches the suppressed libraries.
    "LSAN_OPTIONS": (
        f"suppressions='{_LEAK_SUPPRESSIONS_PATH}':print_suppressions=0:fast_unwind_on_malloc=0"
    ),
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


def run_som_mpi(
    rank_count: int, *args: object, mpirun_args: Sequence[object] = (), check: bool = True
) -> subprocess.CompletedProcess[str]:
    """`mpirun_args` precedes som-mpi: extra mpirun options, or a wrapper command for each rank."""
    mpirun = [
        "mpirun",
        "--quiet",
        "--oversubscribe",
        "--timeout",
        120,
        "-n",
        rank_count,
        *mpirun_args,
    ]
    command = [str(arg) for arg in (*mpirun, find_binary("som-mpi"), *args)]
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env={**os.environ, **_ENVIRONMENT},
        check=False,
    )
    assert_no_sanitizer_report(result.stderr)
    if check and result.returncode != 0:
        raise AssertionError(
            f"{' '.join(command)} exited with {result.returncode}:\n{result.stderr}"
        )
    return result
