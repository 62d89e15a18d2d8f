"""Converts between flat keyword arguments and the TrainingSettings message."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Literal, TypeAlias, TypedDict, cast

from somd._errors import InvalidArgumentError
from somd._proto import Message, get_field, make_message, set_field
from somd._table import Rows, read_table

Lattice: TypeAlias = Literal["rect", "hex"]
Algorithm: TypeAlias = Literal["batch", "online", "competitive"]
Metric: TypeAlias = Literal["euclidean", "cosine", "manhattan"]
Scaling: TypeAlias = Literal["zscore", "none", "minmax", "robust"]
Neighbourhood: TypeAlias = Literal["gaussian", "cut_gaussian", "bubble"]
Decay: TypeAlias = Literal["linear", "exponential", "inverse", "constant"]
Start: TypeAlias = Literal[
    "principal_plane", "sampled_rows", "random_values", "given_cells", "model"
]
ScoreMethod: TypeAlias = Literal["local", "combined", "distance", "rarity"]
Transform: TypeAlias = Literal["none", "log"]
Schedule: TypeAlias = float | tuple[float | None, float | None]
"""A start value, or a (start, end) pair."""


class Settings(TypedDict, total=False):
    """settings.proto documents each setting's meaning, default and range. None means default."""

    grid: tuple[int, int] | None
    """Width and height."""
    lattice: Lattice | None
    wrap_x: bool | None
    wrap_y: bool | None
    algorithm: Algorithm | None
    metric: Metric | None
    scaling: Scaling | None
    epochs: int | None
    steps: int | None
    neighbourhood: Neighbourhood | None
    sigma: Schedule | None
    sigma_decay: Decay | None
    learning_rate: Schedule | None
    learning_rate_decay: Decay | None
    row_order: Literal["random", "sequential"] | None
    start: Start | None
    start_cells: Rows | None
    start_model: str | None
    seed: int | None
    min_improvement: float | None
    all_rows: bool | None
    feature_weights: Mapping[str, float] | None
    keep_columns: Sequence[str] | None
    categorical: Sequence[str] | None
    """Columns to train on as categories, such as status codes."""
    numeric: Sequence[str] | None
    """Columns to train on as numbers, even if they contain text or look like an identifier."""
    transforms: Mapping[str, Transform] | None
    method: ScoreMethod | None
    false_alarm_rate: float | None
    contamination: float | None


# The TrainingSettings field paths of each setting. A setting with two paths is a pair.
_FIELD_PATHS = {name: [name] for name in Settings.__annotations__ if name != "start_cells"} | {
    "grid": ["grid.width", "grid.height"],
    **{name: [f"grid.{name}"] for name in ("lattice", "wrap_x", "wrap_y")},
    **{name: [f"{name}.start", f"{name}.end"] for name in ("sigma", "learning_rate")},
    **{f"{name}_decay": [f"{name}.decay"] for name in ("sigma", "learning_rate")},
    **{name: [f"{name}_columns"] for name in ("categorical", "numeric")},
    **{name: [f"scoring.{name}"] for name in ("method", "false_alarm_rate", "contamination")},
}


def settings_to_proto(settings: Settings) -> Message:
    message = make_message("TrainingSettings")
    for name, value in settings.items():
        if name not in Settings.__annotations__:
            raise TypeError(f"unknown setting {name!r}; expected one of {', '.join(_FIELD_PATHS)}")
        if value is None:
            continue
        if name == "start_cells":
            read_table(value).write_chunk(slice(None), message.start_cells)
            continue
        for path, field_value in zip(_FIELD_PATHS[name], _split_setting(name, value), strict=True):
            set_field(*_resolve_field_path(message, path), field_value, display_name=name)
    return message


def settings_from_proto(message: Message) -> Settings:
    settings = {}
    for name, paths in _FIELD_PATHS.items():
        field_values = tuple(get_field(*_resolve_field_path(message, path)) for path in paths)
        settings[name] = field_values if len(field_values) > 1 else field_values[0]
    return cast(Settings, settings)


def _split_setting(name: str, value: Any) -> Sequence[Any]:
    if name in ("keep_columns", "categorical", "numeric") and isinstance(value, str):
        return [[value]]
    if len(_FIELD_PATHS[name]) == 1:
        return [value]
    field_values = list(value) if isinstance(value, tuple | list) else [value, None]
    if len(field_values) != 2 or (name == "grid" and None in field_values):
        expected_form = "(width, height)" if name == "grid" else "start or (start, end)"
        raise InvalidArgumentError(f"invalid {name} {value!r}: expected {expected_form}")
    return field_values


def _resolve_field_path(message: Message, path: str) -> tuple[Message, str]:
    *parents, field = path.split(".")
    return reduce(getattr, parents, message), field
