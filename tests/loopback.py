"""A Dask scheduler and workers as processes on loopback, and a toy plugin to run on them."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from support import BENCH, TOYS, wait_for

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
COMPILED = ("numba", "opencl", "cubin")


class LoopbackCluster:
    """Keeps all its files under `folder`. `close` kills every process that it started."""

    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "scheduler.json"
        self.toy = folder / "client" / "toy" / "logged.py"
        self.numbers = folder / "client" / "numbers.txt"
        self.result = folder / "client" / "run.json"
        self.workers = {}
        self._processes = []
        self._shared_cache = Path(os.environ["HETBENCH_CACHE"])
        self.toy.parent.mkdir(parents=True)
        shutil.copy(TOYS / "logged.py", self.toy)
        self.numbers.write_text("3 1 4 1 5")

    def cache(self, name):
        """The cache of the named process. Only compiled code is shared, as it is slow to make."""
        (cache := self.folder / name / "cache").mkdir(parents=True, exist_ok=True)
        for part in COMPILED:
            (self._shared_cache / part).mkdir(parents=True, exist_ok=True)
            if not (cache / part).exists():
                (cache / part).symlink_to(self._shared_cache / part)
        return cache

    def start_scheduler(self, *arguments):
        command = [*DASK, "scheduler", *LOOPBACK, "--port=0", f"--scheduler-file={self.file}"]
        self.scheduler = self._start("scheduler", [*command, *arguments])
        wait_for(lambda: self.file.exists() and self.file.read_text().rstrip().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]

    def start_worker(self, name, host=None, nanny=False, **environment):
        """Start a worker that reports `host`, or else `name`, as its host name."""
        preload = f"import platform; platform.node = lambda: {host or name!r}"
        command = [*DASK, "worker", self.address, *LOOPBACK, "--nthreads=1", f"--name={name}"]
        command += ["--nanny" if nanny else "--no-nanny", f"--preload={preload}"]
        self.workers[name] = self._start(name, command, LOGGED_WORKER=name, **environment)

    def wait_for_workers(self):
        for name in self.workers:
            wait_for(lambda name=name: "Registered to" in (self.folder / name / "out").read_text())

    def toy_arguments(self, *more):
        return ["compare", "--plugin", self.toy, f"-pnumbers={self.numbers}", "--quick", *more]

    def start_bench(self, *arguments):
        return self._start("client", [*BENCH, *map(str, arguments)])

    def hold(self, variant, times=1):
        """Make the next `times` processes that run the variant hang."""
        for number in range(times):
            (self.folder / f"hold-{variant}{number}").touch()

    def held(self):
        """Wait for a measured process to hang, and return it."""
        wait_for((marker := self.folder / "held").exists)
        process = psutil.Process(int(marker.read_text()))
        marker.unlink()
        return process

    def log(self):
        return [json.loads(line) for line in (self.folder / "log").read_text().splitlines()]

    def printed(self):
        """What each process printed, apart from Dask's routine messages."""
        return "".join(
            f"{file.parent.name}: {line}\n"
            for file in self.folder.glob("*/out")
            for line in file.read_text().splitlines()
            if " - INFO - " not in line
        )

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _start(self, name, command, **environment):
        cache, home = self.cache(name), self.folder / name
        environment = {**os.environ, "HETBENCH_CACHE": cache, "TMPDIR": home, **environment}
        with (home / "out").open("w") as out:
            process = subprocess.Popen(
                command,
                cwd=home,
                env=environment,
                stdout=out,
                stderr=out,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
            )
        self._processes.append(process)
        return process
