"""How often `bench compare --against` and `asv continuous` err.

The trials run the real commands, in a temporary repository with a copy of `spin_plugin.py`. Its
newest commit changes either a README alone, or the amount of work. The two kinds are shuffled.
"""

import argparse
import contextlib
import json
import multiprocessing
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

PLUGIN = "spin_plugin.py"
ASV_CONFIGURATION = {
    "version": 1, "project": "spin", "repo": ".", "branches": ["HEAD"],
    "plugins": [".hetbench.history.machine", ".hetbench.history.environment"],
    "environment_type": "hetbench", "launch_method": "spawn",
    "build_command": [], "install_command": [], "uninstall_command": [],
    "env_dir": ".asv/env", "results_dir": ".asv/results",
}  # fmt: skip
SUITE = f"from hetbench.history.suite import add_benchmarks\nadd_benchmarks(globals(), {PLUGIN!r})"


def other_work() -> None:
    """Keep a core busy, in spells of random length that compute, sort or stream through memory."""
    rng, large = np.random.default_rng(), np.ones(8 << 20)
    spells: list[Callable[[], object]] = [lambda: sum(range(100_000)), large.copy]
    spells.append(lambda: rng.random(100_000).sort())
    while True:
        spell, end = random.choice(spells), time.monotonic() + random.expovariate(0.5)
        while time.monotonic() < end:
            spell()


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for name in (PLUGIN, "spin.h"):
            shutil.copy(Path(__file__).with_name(name), folder)
        (folder / "asv.conf.json").write_text(json.dumps(ASV_CONFIGURATION))
        (folder / ".gitignore").write_text(".asv/\n__pycache__/\n")
        (folder / "benchmarks").mkdir()
        (folder / "benchmarks/__init__.py").touch()
        (folder / "benchmarks/kernels.py").write_text(SUITE)
        self._git("init")
        self._commit()
        self._git("tag", "base")

    def change(self, extra_work: float, trial: int) -> None:
        self._git("checkout", "--detach", "base")
        (self.folder / "README").write_text(f"Trial {trial}\n")
        plugin = self.folder / PLUGIN
        plugin.write_text(plugin.read_text().replace("WORK = 0.0", f"WORK = {extra_work}"))
        self._commit()

    def run(self, *arguments: str) -> str:
        command = [sys.executable, "-m", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode > 1:
            sys.exit(done.stdout + done.stderr)
        return f"{done.stdout}exit {done.returncode}"

    def _commit(self) -> None:
        self._git("add", ".")
        self._git("-c", "user.name=trial", "-c", "user.email=trial@invalid", "commit", "-m", "Try")

    def _git(self, *arguments: str) -> None:
        subprocess.run(["git", *arguments], cwd=self.folder, capture_output=True, check=True)


def against(repository: Repository, variant: str, flags: list[str]) -> tuple[str, str]:
    """The verdict, and the command's output."""
    options = ["--plugin", PLUGIN, "--variant", variant, "--against", "base", *flags]
    output = repository.run("hetbench", "compare", *options)
    return re.findall(r"(?m)^1 (\w+)$", output)[0], output


def asv(repository: Repository, variant: str, flags: list[str]) -> tuple[str, str]:
    chosen = f"spin__{variant}__.*track_(total|kernel)"
    output = repository.run("asv", "continuous", "base", "HEAD", "-b", chosen, *flags)
    if "failed" in output or "n/a" in output:
        sys.exit(output)
    unflagged = "faster" if "HAVE CHANGED" in output else "same"
    return "slower" if output.endswith("exit 1") else unflagged, output


@contextlib.contextmanager
def busy(count: int) -> Iterator[None]:
    with multiprocessing.Pool(max(count, 1)) as pool:
        for _ in range(count):
            pool.apply_async(other_work)
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the command.")
    parser.add_argument("gate", choices=["against", "asv"])
    parser.add_argument("variant", choices=["cpu", "cuda", "opencl"])
    parser.add_argument("--unchanged", type=int, default=20, help="trials that change the README")
    parser.add_argument("--slowed", type=int, default=20, help="trials that add work")
    parser.add_argument("--work", type=float, default=10, help="what those add, in per cent")
    parser.add_argument("--busy", type=int, default=0, help="processes that do other work")
    options, flags = parser.parse_known_args()
    trials = [0.0] * options.unchanged + [options.work / 100] * options.slowed
    random.shuffle(trials)
    counts, seconds = Counter[tuple[str, str]](), []
    with tempfile.TemporaryDirectory() as folder, busy(options.busy):
        repository, gate = Repository(Path(folder)), asv if options.gate == "asv" else against
        for number, extra_work in enumerate(trials):
            repository.change(extra_work, number)
            start = time.monotonic()
            verdict, output = gate(repository, options.variant, flags)
            seconds.append(time.monotonic() - start)
            counts[kind := "slowed" if extra_work else "unchanged", verdict] += 1
            print(output, file=sys.stderr)
            print(f"{kind}: {verdict} in {seconds[-1]:.1f} s", flush=True)
    for (kind, verdict), count in sorted(counts.items()):
        print(f"{kind}, called {verdict}: {count}")
    print(f"seconds: median {np.median(seconds):.1f}, longest {max(seconds):.1f}")


if __name__ == "__main__":
    main()
