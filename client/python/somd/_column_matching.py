"""The rule that matches a name to a column. The server and the CLI implement the same rule."""

import string
from collections.abc import Iterable, Sequence
from functools import cached_property

_ASCII_LOWERCASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class ColumnIndex:
    """Looks up column indices by name."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._indices_by_name = _group_indices(names)

    def find_matches(self, name: str) -> Sequence[int]:
        """Returns the indices of the exact matches if any, else of the normalized matches."""
        if indices := self._indices_by_name.get(name):
            return indices
        return self._indices_by_normalized_name.get(_normalize_name(name), [])

    @cached_property
    def _indices_by_normalized_name(self) -> dict[str, list[int]]:
        return _group_indices(map(_normalize_name, self._names))


def _normalize_name(name: str) -> str:
    """Drops one leading apostrophe, trims spaces, tabs and no-break spaces, and lowercases ASCII.

    CSV writers prepend the apostrophe to keep spreadsheets from evaluating a name as a formula.
    """
    return name.removeprefix("'").strip(" \t\u00a0").translate(_ASCII_LOWERCASE)


def _group_indices(names: Iterable[str]) -> dict[str, list[int]]:
    indices_by_name: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        indices_by_name.setdefault(name, []).append(index)
    return indices_by_name
