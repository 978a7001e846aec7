"""A worker that has our source, and what it takes to become one."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import distributed

from hetbench.cluster import tasks
from hetbench.cluster.link import Link
from hetbench.cluster.store import Store, receive_source
from hetbench.measure.versions import Source, code_files


@dataclass(frozen=True, eq=False)
class Member:
    link: Link
    kernel: str
    survey: tasks.Survey
    sources: Mapping[str, Source]  # its copies, by the client's origins
    store: Store
    lease: distributed.Future  # releasing it removes the store


def admit(
    link: Link, own: Source, sources: Sequence[Source], backends: Sequence[str], threads: int | None
) -> Member:
    """Or raise `WorkerLostError`, with both versions if they differ."""
    try:
        greeting = link.ask(tasks.greet)
    except ImportError as error:
        raise link.lost(
            f"it has {_older_hetbench(link)} ({error}), and the client has {own.label}"
        ) from None
    host, link.worker_id = greeting["host"], greeting["id"]
    if greeting["is_stale"]:
        raise link.lost(
            f"it runs {greeting['hetbench']}, whose files on {host} have changed since, and the "
            f"client has {own.label}; restart the worker"
        )
    if greeting["hetbench"] != own.label:
        raise link.lost(_mismatch(host, greeting["hetbench"], own))
    copies = {source.origin: _copy_of(source, link, host) for source in sources}
    survey = link.call(tasks.survey, backends, threads)
    store = Store(Path(greeting["folder"], f"hetbench-{secrets.token_hex(8)}"))
    return Member(link, greeting["kernel"], survey, copies, store, link.start(tasks.hold, store))


def _older_hetbench(link: Link) -> str:
    try:
        return f"hetbench {link.ask(metadata.version, 'hetbench')}, which cannot serve a cluster"
    except ImportError:
        return "no hetbench"


def _copy_of(source: Source, link: Link, host: str) -> Source:
    files = code_files(source.file)
    relative = next(name for name, file in files.items() if file == source.file)
    copy = link.call(tasks.find_source, source, relative)
    if not copy and source.is_file:
        link.call(receive_source, source.digest, {n: f.read_bytes() for n, f in files.items()})
        copy = link.call(tasks.find_source, source, relative)
    if not copy or copy.digest != source.digest:
        raise link.lost(_mismatch(host, copy.label if copy else f"no {source.name}", source))
    return copy


def _mismatch(host: str, theirs: str, ours: Source) -> str:
    return f"{host} has {theirs}, and the client has {ours.label}; install the same on both"
