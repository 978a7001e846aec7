"""`bench` through a link named `bwa`, for tools that call bwa."""

import os
import sys
from collections.abc import Sequence
from importlib import metadata

from hetbench import InputError

# The versions whose output can be had, each with its revision. The first is the default.
VERSIONS = {"0.7.17": "r1188", "0.7.19": "r1273"}
VERSION_VARIABLE = "HETBENCH_BWA_VERSION"
COMMANDS = {"mem": "align", "index": "index"}
# Pipelines take the version from between "Version: " and "Contact:".
USAGE = """
Program: bwa (hetbench {hetbench}, which gives this version's output)
Version: {version}
Contact: hetbench's maintainers, not bwa's

Usage:   bwa <command> [options]

Command: index         index sequences in the FASTA format
         mem           BWA-MEM algorithm
"""


def chosen_version(given: str | None = None) -> str:
    version = given or os.environ.get(VERSION_VARIABLE) or next(iter(VERSIONS))
    if version not in VERSIONS:
        source = "--bwa-version " if given else f"{VERSION_VARIABLE}="
        raise InputError(f"{source}{version}: choose from: {', '.join(VERSIONS)}")
    return version


def bench_arguments(arguments: Sequence[str]) -> list[str]:
    """What bwa's arguments mean to `bench`. With no command, this prints the usage and exits."""
    if not arguments or arguments[0].startswith("-"):
        version = chosen_version()
        names = {
            "version": f"{version}-{VERSIONS[version]}",
            "hetbench": metadata.version("hetbench"),
        }
        print(USAGE.format(**names), file=sys.stderr)
        sys.exit(1)  # as bwa does
    if arguments[0] not in COMMANDS:
        raise InputError(
            f"this bwa is a link to hetbench, which has mem and index, but no {arguments[0]!r}"
        )
    return [COMMANDS[arguments[0]], *arguments[1:]]
