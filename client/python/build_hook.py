"""Compiles proto/ into a descriptor set that ships in the package.

Generated Python code requires a protobuf runtime at least as new as protoc. A descriptor set loads
in any version.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class DescriptorSetBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._temp_directory = tempfile.TemporaryDirectory()
        is_editable = version == "editable"  # Editable installs import from the checkout.
        output_directory = (
            Path(self.root, "client/python/somd")
            if is_editable
            else Path(self._temp_directory.name)
        )
        output_path = output_directory / "api.binpb"
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=proto"]
        flags = ["--include_imports", f"--descriptor_set_out={output_path}"]
        subprocess.run([*protoc, *flags, "som/v1/service.proto"], cwd=self.root, check=True)
        if not is_editable:
            build_data["force_include"][str(output_path)] = "somd/api.binpb"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._temp_directory.cleanup()
