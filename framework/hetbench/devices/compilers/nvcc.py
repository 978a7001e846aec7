"""Compiles CUDA source to a cubin, and lays out a kernel's arguments. Neither needs a GPU.

The defaults are `-O3 -std=c++17` and the GPU's architecture. If nvcc does not support that, the
target is the nearest lower minor version, such as `sm_86` for an RTX 40 card. Code for a Tegra, as
in a Jetson, is used on that Tegra alone, which runs no other.
"""

import functools
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hetbench.devices.compilers.build import ENTRY, OUTPUT, build
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.signatures import Given
from hetbench.support.dtypes import DType
from hetbench.support.errors import DeviceError

_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\(([^)]*)\)")
_PARAMETER = re.compile(r"\.param\s+(?:\.align\s+(\d+)\s+)?\.([a-z])(\d+)[^\[,]*(?:\[(\d+)\])?")
# The compute capabilities of Tegra chips, as in a Jetson. Each runs only its own code, and no other
# GPU runs that.
TEGRA = {(3, 2), (5, 3), (6, 2), (7, 2), (8, 7), (8, 8), (10, 1), (11, 0)}


class Slot(NamedTuple):
    """A kernel's parameter, as its PTX declares it."""

    size: int
    alignment: int
    is_float: bool


_POINTER = Slot(8, 8, False)


class Cubin(NamedTuple):
    image: bytes
    kernels: Mapping[str, Sequence[Slot]]  # by symbol
    instance: str | None  # the symbol of the instance that was asked for


def find_nvcc() -> str:
    if nvcc := shutil.which("nvcc"):
        return nvcc
    raise DeviceError("nvcc is not on PATH; install the CUDA toolkit and add its bin folder")


def architecture_for(capability: tuple[int, int]) -> str:
    """What to compile for: the GPU's own architecture, or the nearest whose code it runs."""
    return "sm_{}{}".format(*max(_targets_for(capability), default=capability))


def why_unsupported(capability: tuple[int, int]) -> str:
    """If nvcc cannot compile for a GPU of this compute capability, the reason and the remedy."""
    known = _targets(find_nvcc())
    if not known or _targets_for(capability):
        return ""
    # CUDA 13 dropped the oldest GPUs, and renumbered Thor from 10.1 to 11.0.
    if capability < min(known) or (capability == (10, 1) and (11, 0) in known):
        toolkit = f"CUDA {12 if capability >= (5, 0) else 11 if capability >= (3, 5) else 10}"
    else:
        toolkit = "a newer CUDA"
        if max(known) < (10, 0) <= capability:
            toolkit += " (12.8 or later)"
    major, minor = capability
    return (
        f"{find_nvcc()} cannot compile for compute capability {major}.{minor}; put the nvcc of "
        f"{toolkit} first on PATH"
    )


def _targets_for(capability: tuple[int, int]) -> list[tuple[int, int]]:
    """nvcc's targets whose code this GPU runs: its own and, Tegra apart, lower minor versions."""
    known = _targets(find_nvcc())
    if capability in known:
        return [capability]
    lower = [target for target in known if (capability[0], 0) <= target < capability]
    return [] if capability in TEGRA else [target for target in lower if target not in TEGRA]


@functools.cache
def _targets(nvcc: str) -> list[tuple[int, int]]:
    """The compute capabilities that nvcc supports. One before CUDA 11 lists none."""
    try:
        listed = subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, check=False).stdout
    except OSError as error:
        raise DeviceError(f"{nvcc} does not run ({error.strerror}); install it again") from None
    return [divmod(int(number), 10) for number in re.findall(rb"sm_(\d+)", listed)]


def compile_cubin(source: KernelSource, architecture: str, instance: str | None = None) -> Cubin:
    """Compile for an architecture such as sm_90, with a template's `instance` if one is named."""
    text, options = source.translation_unit(), source.compiler_options
    if instance:
        text += f"__device__ void *{ENTRY} = (void *){instance};\n"
    overridden = {
        "-O3": ("-O", "--optimize"),
        "-std=c++17": ("-std", "--std"),
        f"-arch={architecture}": ("-arch", "--gpu-architecture", "-gencode", "--generate-code"),
    }
    defaults = [
        default
        for default, flags in overridden.items()
        if not any(option.startswith(flags) for option in options)
    ]
    name, always = "hetbench_unit.cu", ("-cubin", "-lineinfo", "--keep")
    command = [find_nvcc(), *always, *defaults, *options, name, "-o", OUTPUT]
    built = build(command, text, source.path, name=name, folder="cubin", inspect=_read_ptx)
    kernels = {
        key: [Slot(*slot) for slot in slots] for key, slots in built.facts["kernels"].items()
    }
    return Cubin(built.image, kernels, built.facts["instance"])


def argument_layout(kernel: str, slots: Sequence[Slot], given: Sequence[Given]) -> str:
    """The `struct` format that puts each argument, as a pointer or as bytes, in its place.

    A struct may be given field by field, so arguments that do not match the parameters one to one
    are packed by their own alignment. They must then fill the parameters exactly.
    """
    passed = [_POINTER if is_buffer else _slot_of(dtype) for dtype, is_buffer in given]
    if len(passed) != len(slots) and _offsets(passed)[-1] != _offsets(slots)[-1]:
        raise DeviceError(f"{kernel} takes {len(slots)} arguments, and is given {len(given)}")
    for index, slot in enumerate(slots if len(passed) == len(slots) else ()):
        if slot.is_float:
            fits = passed[index].is_float and passed[index].size == slot.size
        else:
            fits = passed[index].size == slot.size or _offsets(passed) == _offsets(slots)
        if not fits:
            dtype, is_buffer = given[index]
            wanted = f"float{8 * slot.size}" if slot.is_float else f"{slot.size} bytes"
            what = "a buffer" if is_buffer else f"{dtype}, of {dtype.itemsize} bytes"
            raise DeviceError(
                f"{kernel} takes argument {index + 1} as {wanted}, and is given {what}"
            )
    layout, end = "", 0
    offsets = _offsets(slots if len(passed) == len(slots) else passed)
    for offset, slot, (_, is_buffer) in zip(offsets, passed, given, strict=False):
        layout += "x" * (offset - end) + ("P" if is_buffer else f"{slot.size}s")
        end = offset + slot.size
    return layout


def _slot_of(dtype: DType) -> Slot:
    return Slot(dtype.itemsize, dtype.alignment, dtype.kind == "f")


def _offsets(slots: Sequence[Slot]) -> list[int]:
    """Where each slot starts, and then where the last one ends."""
    offsets, end = [], 0
    for slot in slots:
        offsets.append(end + -end % slot.alignment)
        end = offsets[-1] + slot.size
    return [*offsets, end]


def _read_ptx(folder: Path) -> dict[str, Any]:
    ptx = "".join(file.read_text(errors="replace") for file in folder.glob("*.ptx"))
    kernels = {
        symbol: [
            Slot(int(bits) // 8 * int(count or 1), int(alignment or int(bits) // 8), kind == "f")
            for alignment, kind, bits, count in _PARAMETER.findall(parameters)
        ]
        for symbol, parameters in _ENTRY.findall(ptx)
    }
    instance = re.search(rf"{ENTRY} = ([\w$]+)", ptx)
    return {"kernels": kernels, "instance": instance and instance[1]}
