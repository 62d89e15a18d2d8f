"""The gRPC API, generated from the .proto files on import, and NumPy conversion helpers."""

import sys
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import grpc
import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.binaries import ROOT

_PROTO_DIRECTORY = ROOT / "proto"
_CHUNK_BYTES = 1 << 20

sys.path.append(str(_PROTO_DIRECTORY))  # grpc.protos searches sys.path for .proto files.

# One namespace for all messages and enum values: pb.ScoreRequest, pb.LATTICE_HEX.
pb = SimpleNamespace(
    **{
        name: value
        for path in sorted(_PROTO_DIRECTORY.glob("som/v1/*.proto"))
        if not path.name.startswith("stored")
        for name, value in vars(grpc.protos(f"som/v1/{path.name}")).items()
        if name[0].isupper() and name != "DESCRIPTOR"
    },
    SERVICE=grpc.protos("som/v1/service.proto").DESCRIPTOR.services_by_name["SomService"],
    SomServiceStub=grpc.services("som/v1/service.proto").SomServiceStub,
)


def make_rows(values: ArrayLike, features: Sequence[str] = (), **fields: Any) -> Any:
    """Converts 1-D or 2-D `values` to a Rows message: `floats` for float32, else `doubles`."""
    table = np.atleast_2d(values)
    field_name = "floats" if table.dtype == np.float32 else "doubles"
    fields[field_name] = table.ravel().tolist()
    return pb.Rows(width=table.shape[1], features=features, **fields)


def make_row_chunks(values: ArrayLike, features: Sequence[str] = ()) -> Iterator[Any]:
    """Splits `values` into Rows messages of about 1 MiB."""
    table = np.asarray(values)
    chunk_row_count = max(1, _CHUNK_BYTES // table[0].nbytes)
    return (
        make_rows(table[start : start + chunk_row_count], features)
        for start in range(0, len(table), chunk_row_count)
    )


def train_model(
    stub: Any, model: str, values: ArrayLike, features: Sequence[str] = (), **settings: Any
) -> Any:
    """Trains `model` with the TrainingSettings fields in `settings`. Returns the last JobEvent."""

    def generate_requests() -> Iterator[Any]:
        chunks = make_row_chunks(values, features)
        yield pb.TrainRequest(model=model, settings=settings, rows=next(chunks))
        yield from (pb.TrainRequest(rows=chunk) for chunk in chunks)

    return list(stub.TrainStream(generate_requests()))[-1]


def get_cells(stub: Any, model: str, version: int = 0) -> NDArray[np.float64]:
    """Returns the codebook in original units, with shape (cell_count, feature_count)."""
    chunks = list(stub.GetCells(pb.GetCellsRequest(model=model, version=version)))
    values = np.concatenate([np.array(chunk.values) for chunk in chunks])
    return values.reshape(-1, len(chunks[0].model.features))
