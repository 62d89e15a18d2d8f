"""Result types. The .proto files document the fields of the same names."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import starmap, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from somd._options import FilePath
from somd._proto import Message, get_field, to_dataclass, unpack_array, unpack_uint32_array
from somd._settings import Settings, Transform, settings_from_proto

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class FeatureInfo:
    """How a model reads one feature."""

    name: str
    type: Literal["numeric", "categorical"] = "numeric"
    transform: Transform = "none"
    categories: tuple[str, ...] = field(default=(), repr=False)
    """A categorical feature's vocabulary. All other values share one slot, "(other)"."""
    sentinels: tuple[float, ...] = field(default=(), repr=False)
    """A numeric feature's values that are codes rather than measurements, such as 9999."""

    @classmethod
    def _from_proto(cls, name: str, message: Message) -> Self:
        if message is None:  # An older server has only untransformed numeric features.
            return cls(name)
        return to_dataclass(
            cls,
            message,
            name=name,
            transform=get_field(message, "transform") or "none",
            sentinels=tuple(unpack_array(message.sentinels).tolist()),
        )


@dataclass(frozen=True)
class ModelInfo:
    """One immutable version of a named model."""

    name: str
    version: int
    served: bool
    origin: Literal["trained", "imported", "learned", "recalibrated"]
    create_time: datetime
    features: tuple[str, ...]
    grid: tuple[int, int]
    """Width and height."""
    rows: int
    quantization_error: float
    topographic_error: float
    labels: tuple[str, ...]
    warnings: tuple[str, ...]
    settings: Settings = field(repr=False)
    """The effective settings, with all defaults resolved."""
    feature_infos: tuple[FeatureInfo, ...] = ()
    """The type and transform of each entry of `features`."""

    @classmethod
    def _from_proto(cls, info: Message) -> Self:
        timestamp = info.create_time.seconds + info.create_time.nanos / 1e9
        return to_dataclass(
            cls,
            info,
            create_time=datetime.fromtimestamp(timestamp, UTC),
            grid=(info.settings.grid.width, info.settings.grid.height),
            settings=settings_from_proto(info.settings),
            feature_infos=tuple(
                starmap(FeatureInfo._from_proto, zip_longest(info.features, info.feature_infos))
            ),
        )


@dataclass(frozen=True, eq=False)
class Cells:
    """The codebook, ordered by cell index: cell = y * width + x."""

    version: int
    features: tuple[str, ...]
    values: NDArray[np.float64]
    """One row per cell, in original units. NaN for a categorical feature."""
    x: NDArray[np.int64]
    y: NDArray[np.int64]
    hits: NDArray[np.float64]
    label: NDArray[np.object_] | None
    label_share: NDArray[np.float64] | None
    categories: dict[str, NDArray[np.object_]] = field(default_factory=dict)
    """Each cell's most frequent category, keyed by the name of the categorical feature."""

    @classmethod
    def _from_proto(cls, responses: list[Message]) -> Self:
        def concatenate_field(name: str) -> list[Any]:
            return [value for response in responses for value in getattr(response, name)]

        info, hits, labels = (
            responses[0].model,
            unpack_array(concatenate_field("hits")),
            concatenate_field("labels"),
        )
        categories: dict[str, list[str]] = {}
        for column in concatenate_field("text_columns"):
            categories.setdefault(info.features[column.column], []).extend(_decode_text(column))
        y, x = np.divmod(np.arange(len(hits)), info.settings.grid.width)
        return cls(
            version=info.version,
            features=tuple(info.features),
            values=unpack_array(concatenate_field("values")).reshape(len(hits), -1),
            x=x,
            y=y,
            hits=hits,
            label=np.array(labels, object) if labels else None,
            label_share=unpack_array(concatenate_field("label_shares")) if labels else None,
            categories={name: np.array(values, object) for name, values in categories.items()},
        )

    def to_frame(self) -> "pd.DataFrame":
        """Returns the table of `som cells`. A conflicting feature name like x becomes feature_x."""
        import pandas as pd

        cell_columns: dict[str, Any] = {"x": self.x, "y": self.y, "hits": self.hits}
        if self.label is not None:
            cell_columns |= {"label": self.label, "label_share": self.label_share}
        names = [f"feature_{name}" if name in cell_columns else name for name in self.features]
        features = pd.DataFrame(self.values, columns=self.features)
        for name, values in self.categories.items():
            features[name] = values
        frames = [pd.DataFrame(cell_columns), features.set_axis(names, axis="columns")]
        return pd.concat(frames, axis="columns").rename_axis("cell")


def _decode_text(column: Message) -> list[str]:
    """Returns the text of each row of a TextColumn message."""
    indices = unpack_uint32_array(column.indices).tolist()
    return [column.values[index] for index in indices] if indices else list(column.values)


@dataclass(frozen=True)
class Difference:
    """One feature's observed and expected values: numbers in original units, or categories."""

    feature: str
    seen: float | str
    expected: float | str
    share: float
    """This feature's fraction of the total difference, in [0, 1]."""


def convert_differences(messages: list[Message]) -> tuple[Difference, ...]:
    return tuple(
        Difference(
            message.feature,
            message.seen_category if message.HasField("seen_category") else message.seen,
            message.expected_category
            if message.HasField("expected_category")
            else message.expected,
            message.share,
        )
        for message in messages
    )


@dataclass(frozen=True)
class Cluster:
    cells: int
    hits: float
    features: tuple[Difference, ...]
    """The cluster's differences from the overall training data, largest first."""
    label: str


@dataclass(frozen=True, eq=False)
class Clusters:
    version: int
    clusters: tuple[Cluster, ...]
    """In descending order of hits."""
    cell_clusters: NDArray[np.int64]
    """Each cell's index into `clusters`."""

    @classmethod
    def _from_proto(cls, response: Message) -> Self:
        clusters = (
            to_dataclass(Cluster, cluster, features=convert_differences(cluster.features))
            for cluster in response.clusters
        )
        return cls(response.version, tuple(clusters), unpack_uint32_array(response.cell_clusters))


@dataclass(frozen=True)
class Evaluation:
    """A model's quality metrics on a set of rows."""

    version: int
    rows: int
    failed_rows: int
    first_error: str
    quantization_error: float
    topographic_error: float
    empty_cell_share: float
    accuracy: float | None
    """None unless both the rows and the model have labels."""


@dataclass(frozen=True)
class CellShift:
    cell: int
    training_share: float
    live_share: float


@dataclass(frozen=True)
class FeatureShift:
    feature: str
    training_mean: float
    live_mean: float
    shift: float
    """In training standard deviations or, with `category`, as Cohen's h."""
    category: str | None = None
    """The category whose frequency changed most. The two means are then fractions of the rows."""


@dataclass(frozen=True, eq=False)
class Drift:
    """A comparison of the recently scored rows with the served version's training rows."""

    version: int
    verdict: Literal["too_few_rows", "stable", "drifted"]
    summary: str
    rows: int
    size: float
    """The drift magnitude. `verdict` is "drifted" if `size` >= 1."""
    moved_share: float
    alarm_rate: float
    expected_alarm_rate: float
    cells: tuple[CellShift, ...]
    features: tuple[FeatureShift, ...]
    live_hits: NDArray[np.float64] = field(repr=False)

    @classmethod
    def _from_proto(cls, response: Message) -> Self:
        return to_dataclass(
            cls,
            response,
            cells=tuple(to_dataclass(CellShift, shift) for shift in response.cells),
            features=tuple(to_dataclass(FeatureShift, shift) for shift in response.features),
            live_hits=unpack_array(response.live_hits),
        )


@dataclass(frozen=True)
class Learning:
    """The served version, and cumulative row counts for the `Client.learn` call."""

    version: int
    learned_rows: int
    held_back_rows: int
    failed_rows: int
    first_error: str


@dataclass(frozen=True)
class Picture:
    """A view rendered as SVG by the server. Displays inline in a notebook."""

    svg: str = field(repr=False)

    def save(self, path: FilePath) -> None:
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg
