"""Runs the built binaries for the end-to-end tests and the benchmarks."""

from harness.api import get_cells, make_row_chunks, make_rows, pb, train_model
from harness.binaries import ROOT, find_binary, make_self_signed_certificate, run_binary
from harness.polling import wait_until
from harness.server import Server

__all__ = [
    "ROOT",
    "Server",
    "find_binary",
    "get_cells",
    "make_row_chunks",
    "make_rows",
    "make_self_signed_certificate",
    "pb",
    "run_binary",
    "train_model",
    "wait_until",
]
