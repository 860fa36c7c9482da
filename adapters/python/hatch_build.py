"""Generates the message classes from the protos, at build time.

protoc's own Python output refuses any runtime older than that protoc. So it gives only the descriptors and
the type stubs, and the few lines that load a descriptor are written here.
"""

import shutil
import tempfile
from importlib import resources
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MODULE = """\
# Generated from {source}. Do not edit.
from google.protobuf import descriptor_pool
from google.protobuf.internal import builder

{imports}
DESCRIPTOR = descriptor_pool.Default().AddSerializedFile({descriptor!r})
builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())
"""


class Protos(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # An sdist carries its own copy.
        protos = root / "proto" if (root / "proto").is_dir() else root.parents[1] / "proto"
        if self.target_name == "sdist":
            build_data["force_include"][str(protos)] = "proto"
        else:
            generate(protos, root / "src")
            build_data["artifacts"] += ["*_pb2.py", "*_pb2.pyi", "__init__.py"]


def generate(protos: Path, into: Path) -> None:
    for stale in filter(Path.is_dir, (into / "paddock").iterdir()):
        shutil.rmtree(stale)
    for file in compile_with_stubs(protos, into).file:
        module = into / (module_of(file.name).replace(".", "/") + ".py")
        module.write_text(source_of(file))
        for package in module.parents[:2]:
            (package / "__init__.py").touch()


def compile_with_stubs(protos: Path, into: Path) -> FileDescriptorSet:
    with tempfile.TemporaryDirectory() as scratch:
        descriptors = Path(scratch, "descriptors")
        includes = [f"-I{protos}", f"-I{resources.files('grpc_tools') / '_proto'}"]
        outputs = [f"--pyi_out={into}", f"--descriptor_set_out={descriptors}"]
        if protoc.main(["protoc", *includes, *outputs, *sorted(map(str, protos.rglob("*.proto")))]) != 0:
            raise RuntimeError(f"cannot compile the protos in {protos}")
        return FileDescriptorSet.FromString(descriptors.read_bytes())


def module_of(proto: str) -> str:
    return proto.removesuffix(".proto").replace("/", ".") + "_pb2"


def source_of(file: FileDescriptorProto) -> str:
    imports = "".join(f"import {module_of(dependency)}\n" for dependency in file.dependency)
    return MODULE.format(source=file.name, imports=imports, descriptor=file.SerializeToString())
