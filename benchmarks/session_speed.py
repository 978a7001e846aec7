"""The seconds that one more PyTorch candidate takes in a `Session`, on `cpu` or `cuda`.

The first candidate is shown apart, since it waits for PyTorch's import and the reference's answers.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import hetbench

softmax = hetbench.Benchmark("softmax")
softmax.inputs(lambda rng, n=256: {"x": rng.standard_normal((n, n), "float32")})
softmax.reference(lambda x: (powers := 2.718281828459045**x) / powers.sum(1, keepdims=True))


def candidate(shift: float) -> Callable[[Any], Any]:
    return lambda x: (x + shift).softmax(dim=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["cpu", "cuda"])
    parser.add_argument("--candidates", type=int, default=10)
    options = parser.parse_args()
    with hetbench.Session() as session:
        task = session.load(softmax)

        def seconds(number: int, *steps: str) -> float:
            start = time.perf_counter()
            added = task.add(candidate(number / 100), options.backend, arrays="torch")
            for step in steps:
                row = getattr(added, step)()
                assert row.status == "verified", row.reason
            return time.perf_counter() - start

        print(f"the first candidate: {seconds(0, 'sample'):.2f} s")
        for steps in (["verify"], ["sample"], ["verify", "sample"]):
            times = [seconds(number, *steps) for number in range(options.candidates)]
            median, longest = statistics.median(times), max(times)
            print(f"{' and '.join(steps)}: median {median:.2f} s, longest {longest:.2f} s")


if __name__ == "__main__":
    main()
