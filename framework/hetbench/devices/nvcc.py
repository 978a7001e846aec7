"""Compiles CUDA source to a cubin, cached on disk. It needs the toolkit but no GPU."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from hetbench.support.errors import DeviceError
from hetbench.support.files import cache_folder, write_whole

OPTIONS = ("-cubin", "-O3", "-lineinfo", "-std=c++17")


def find_nvcc() -> str:
    if nvcc := shutil.which("nvcc"):
        return nvcc
    raise DeviceError("nvcc is not on PATH; install the CUDA toolkit and add its bin folder")


def compile_cubin(source: str, architecture: str, path: Path) -> bytes:
    """Compile flattened `source`, which came from `path`, for an architecture such as sm_90."""
    command = [find_nvcc(), *OPTIONS, f"-arch={architecture}"]
    version = subprocess.run([command[0], "--version"], capture_output=True, check=True).stdout
    key = hashlib.sha256(repr((source, command[1:], version)).encode()).hexdigest()
    cached = cache_folder("cubin") / f"{key}.cubin"
    if not cached.exists():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernel.cu").write_text(source, encoding="utf-8")
            done = subprocess.run(
                [*command, "kernel.cu"], cwd=folder, capture_output=True, text=True, check=False
            )
            if done.returncode:
                raise DeviceError(f"{path} does not compile:\n{done.stderr or done.stdout}".strip())
            with write_whole(cached) as stream:
                stream.write(Path(folder, "kernel.cubin").read_bytes())
    return cached.read_bytes()
