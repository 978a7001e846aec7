"""Times whole `bench compare` commands beside a plain PyTorch script, with all arrays on the GPU.

python real_size.py [product] [attention] [relu] [append] [memory]

It also compares each row's `kernel` with CUPTI or, for a long kernel, with events around a batch.
`append` does only that. `memory` verifies a ReLU on 6.4 GB with most of the card taken, and then
with too little of it left.
It needs an NVIDIA GPU of at least 40 GB, PyTorch and Triton.
"""

import contextlib
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil
import torch

import hetbench
from real_size_cases import CASES

HERE = Path(__file__).resolve().parent
PLUGIN, APPEND = HERE / "real_size_plugin.py", HERE.parent.parent / "examples/kv_cache.py"
LONG_SECONDS, BATCH_CALLS, BATCHES = 100e-6, 5, 9
GIB = 1 << 30


def seconds_of(command: Sequence[object]) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def comparing(plugin: Path, file: Path, *flags: str) -> list[str]:
    return ["-m", "hetbench", "compare", f"--plugin={plugin}", f"--json={file}", *flags]


def row_of(file: Path, variant: str) -> hetbench.Row:
    return next(row for row in hetbench.load_run(file).results if row.variant == variant)


def time_batch(call: Callable[[], object]) -> float:
    """Each batch is short and follows a pause, as a long one would lower the GPU's clock."""
    times = []
    for _ in range(BATCHES):
        time.sleep(0.01)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        call()  # keeps the stream busy while the rest is queued
        start.record()
        for _ in range(BATCH_CALLS):
            call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000 / BATCH_CALLS)
    return float(statistics.median(times))


def time_with_cupti(call: Callable[[], object]) -> float:
    """PyTorch's profiler reads CUPTI's records. The call launches one kernel."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(50):
            call()
            torch.cuda.synchronize()
    on_gpu = (event for event in profile.events() if event.device_type.name == "CUDA")
    return float(statistics.median(event.device_time for event in on_gpu)) / 1e6


def print_clocks(name: str, kernel: float, call: Callable[[], object]) -> None:
    is_long = kernel > LONG_SECONDS
    peer = time_batch(call) if is_long else time_with_cupti(call)
    is_within = abs(kernel - peer) <= (0.03 * peer if is_long else 1e-6 + 0.05 * peer)
    cells = (name, f"{1e6 * kernel:.1f}", f"{1e6 * peer:.1f}", "batch" if is_long else "CUPTI")
    print(f"| {' | '.join(cells)} | {'yes' if is_within else 'NO'} |", flush=True)


def measure_speed(folder: Path, parts: Sequence[str]) -> None:
    kernels = {}
    seconds_of(comparing(PLUGIN, folder / "warm.json", "--quick"))  # reads the libraries' files
    print("| case | script, s | `--quick`, s | ratio | default, s | ratio |")
    for name in filter(CASES.__contains__, parts):
        script, cells = seconds_of([HERE / "real_size_cases.py", name]), []
        for mode, flags in (("quick", ["--quick"]), ("default", [])):
            file = folder / f"{name}-{mode}.json"
            seconds = seconds_of(comparing(PLUGIN, file, f"-pcase={name}", *flags))
            cells += [f"{seconds:.1f}", f"{seconds / script:.2f}"]
        kernels[name] = row_of(file, "kernel").kernel or 0
        print(f"| {name} | {script:.1f} | {' | '.join(cells)} |", flush=True)
    if "append" in parts:
        seconds_of(comparing(APPEND, file := folder / "append.json", "--variant=pytorch"))
    print("\n| case | `kernel`, µs | peer, µs | peer | within the bound |")
    for name, kernel in kernels.items():
        inputs = CASES[name].inputs()
        print_clocks(name, kernel, functools.partial(CASES[name].kernel, *inputs))
    if "append" in parts:
        print_append_clocks(row_of(file, "pytorch"))


def print_append_clocks(row: hetbench.Row) -> None:
    slots, tokens, width = (row.params[name] for name in ("slots", "tokens", "width"))
    cache, new = (torch.randn(n, width, device="cuda").bfloat16() for n in (slots, tokens))
    places = torch.randperm(slots, device="cuda")[:tokens]
    print_clocks("append", row.kernel or 0, lambda: cache.index_copy_(0, places, new))


def peak_host_bytes(command: Sequence[str]) -> int:
    """Of the command and all its processes, with each shared page counted once."""
    process, peak = psutil.Popen([sys.executable, *command], stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.1)
    return peak


def measure_memory(folder: Path) -> None:
    for free in (24 * GIB, 16 * GIB):
        torch.cuda.empty_cache()
        taken = torch.empty(torch.cuda.mem_get_info()[0] - free, dtype=torch.uint8, device="cuda")
        flags = ("-pcase=larger_relu", "-pdtype=float32", "--variant=kernel", "--quick")
        host = peak_host_bytes(comparing(PLUGIN, file := folder / f"{free}.json", *flags))
        row = row_of(file, "kernel")
        print(f"{free / GIB:.0f} GiB free: {row.failure or row.status}, {row.reason or row.inputs}")
        print(f"  with {host / GIB:.2f} GiB of host memory", flush=True)
        del taken


def main(parts: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if set(parts) != {"memory"}:
            measure_speed(Path(folder), parts)
        if "memory" in parts:
            measure_memory(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:] or ["product", "attention", "relu", "append", "memory"])
