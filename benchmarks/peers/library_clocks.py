"""Compares `kernel` with CUPTI, in microseconds, for the softmax example and `stream_plugin.py`.

It needs an NVIDIA GPU, PyCUDA, PyTorch, Triton, CuPy, JAX and `cupti-python`.
"""

import sys
from pathlib import Path

import numpy as np

import hetbench
from cupti_peer import trace_kernels

HERE = Path(__file__).resolve().parent
PLUGINS = {
    HERE.parent.parent / "examples/softmax.py": [128, 1024, 8192],
    HERE / "stream_plugin.py": [4096],
}
TOLERANCE_SECONDS, TOLERANCE_SHARE = 1e-6, 0.05


def main(processes: str = "1") -> None:
    runs = {
        path: hetbench.compare(path, params={"columns": sizes}, processes=int(processes))
        for path, sizes in PLUGINS.items()
    }
    print("| variant | columns | clock | `kernel` | CUPTI | kernels | excess per gap | by name |")
    for path, run in runs.items():
        for row in sorted(run.results, key=lambda row: row.variant):
            for warning in (row.reason,) if row.reason else row.warnings:
                print(f"{row.variant}: {warning}", file=sys.stderr)
            if row.device_kind == "gpu" and row.kernel:
                print("|", " | ".join(cells(path, row, row.kernel)), "|")


def cells(path: Path, row: hetbench.Row, kernel: float) -> list[str]:
    ours = [row.variant, str(row.params["columns"]), str(row.clock), f"{1e6 * kernel:.2f}"]
    if row.variant == "opencl":  # which CUPTI does not see
        return ours
    x = np.random.default_rng(0).standard_normal((1024, row.params["columns"]), np.float32)
    problem = hetbench.Problem({"x": x}, x.size, row.params)
    traced, count = trace_kernels(hetbench.Runner(path, variant=row.variant), problem)
    is_within = abs(kernel - traced) <= TOLERANCE_SECONDS + TOLERANCE_SHARE * traced
    excess = f"{1e6 * (kernel - traced) / (count - 1):.2f}" if count > 1 else "OUTSIDE"
    names = ", ".join(row.kernels or ())
    return [*ours, f"{1e6 * traced:.2f}", str(count), "within" if is_within else excess, names]


if __name__ == "__main__":
    main(*sys.argv[1:])
