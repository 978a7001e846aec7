"""The command line of motif_recovery.py and motif_peaks.py.

A trial is a function that yields lines of results, each with whether it met its goal.
"""

import argparse
import functools
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import hetbench
import motif_pb

Find = Callable[..., motif_pb.Findings]
Trial = Callable[[Find, Path], Iterator[tuple[str, bool]]]
MAX_FALSE_ALARMS = 2


def false_alarms(firsts: Sequence[motif_pb.Motif], label: str) -> tuple[str, bool]:
    """The result for the first motifs of inputs that hold none."""
    alarms = sum(bool(motif.stands_out) for motif in firsts)
    most = max(motif.bits or 0 for motif in firsts)
    line = f"{label}: {alarms} of {len(firsts)} stand out; at most {most} bits"
    return line, alarms <= MAX_FALSE_ALARMS


def run_trials(description: str, *trials: Trial) -> None:
    """Run the trials that the command line names, and exit."""
    by_name = {trial.__name__: trial for trial in trials}
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(by_name))
    parser.add_argument("--variant")
    arguments = parser.parse_args()
    if unknown := set(arguments.trials) - set(by_name):
        parser.error(f"no trial {', '.join(unknown)}; choose from: {', '.join(by_name)}")
    warnings.simplefilter("ignore", hetbench.InputWarning)
    runner = hetbench.Runner("motif_pb", variant=arguments.variant)
    find, misses = functools.partial(motif_pb.find_motifs, runner=runner), 0
    print(f"{runner.variant.name} on {runner.device.info.name}")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.trials or by_name:
            for line, is_met in by_name[name](find, Path(folder)):
                print(f"{name:15}  {'ok  ' if is_met else 'MISS'}  {line}", flush=True)
                misses += not is_met
    sys.exit(1 if misses else 0)
