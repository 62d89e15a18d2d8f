"""Fails if a C++ source includes a header from a layer that it may not depend on.

Usage: check_includes.py [ROOT]

Within core/, server/ and client/, a directory may include only itself and the directories that
come before it in the add_subdirectory calls of the component's CMakeLists.txt.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The directories of other components that each component may include.
EXTERNAL_DEPENDENCIES = {
    "core": (),
    "server": ("core/",),
    "client": ("core/util/",),
    "mpi": ("core/", "client/"),
}
# The core library depends on neither gRPC nor a logger.
FORBIDDEN_IN_CORE = re.compile(r"grpc(pp)?/|spdlog/|.*\.grpc\.pb\.h")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def read_layers(component: Path) -> list[str]:
    return re.findall(r"add_subdirectory\((\w+)\)", (component / "CMakeLists.txt").read_text())


def is_include_allowed(source: Path, header: str, layers: list[str]) -> bool:
    """`source` is relative to the root, and `layers` are those of its component, lowest first."""
    component, directory = source.parts[:2]
    header_component, _, header_path = header.partition("/")
    if ".." in header or (component == "core" and FORBIDDEN_IN_CORE.match(header)):
        return False
    if header_component != component:
        is_project_header = header_component in (*EXTERNAL_DEPENDENCIES, "tests")
        return not is_project_header or header.startswith(EXTERNAL_DEPENDENCIES[component])
    if len(source.parts) == 2:
        return True  # A file at the top of a component is above all of its layers.
    if directory not in layers:
        return False
    return header_path.partition("/")[0] in layers[: layers.index(directory) + 1]


def find_violations(root: Path) -> Iterator[str]:
    for component in EXTERNAL_DEPENDENCIES:
        layers = read_layers(root / component)
        for path in sorted((root / component).rglob("*")):
            if path.suffix not in (".h", ".cc"):
                continue
            source = path.relative_to(root)
            for line_number, line in enumerate(path.read_text().splitlines(), start=1):
                include = INCLUDE.match(line)
                if include and not is_include_allowed(source, include[1], layers):
                    yield f"{source}:{line_number}: {source.parent} may not include {include[1]}"


if __name__ == "__main__":
    violations = list(find_violations(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
    sys.exit("\n".join(violations) or None)
