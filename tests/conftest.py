import contextlib
import functools
import os
import signal
from unittest import mock

import pytest

import hetbench
from hetbench.devices import discovery
from hetbench.tools.check import sizes, variant_checks
from loopback import LoopbackCluster
from support import inventory, require


def pytest_configure(config):
    # Compiled code is keyed by its source, so it is safe to keep from one test run to the next.
    os.environ.setdefault("HETBENCH_CACHE", str(config.rootpath / ".pytest_cache" / "hetbench"))
    # A background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def probe_once():
    """This process asks each driver for its devices once, since asking starts a process."""
    with mock.patch.object(discovery, "_probe", functools.cache(discovery._probe)):
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HETBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def few_sizes(monkeypatch):
    """`check` in this process tries a quarter of the awkward sizes."""
    every = sizes.awkward_values
    monkeypatch.setattr(sizes, "awkward_values", lambda *given: every(*given)[::4])
    monkeypatch.setattr(sizes, "MAX_VARIED_ALONE", 1)


@pytest.fixture
def brief_check(few_sizes, monkeypatch):
    """Also, a sanitizer gets only the smallest input."""
    monkeypatch.setattr(variant_checks, "TOOL_SECONDS", 0)


@pytest.fixture
def loopback(tmp_path, monkeypatch):
    """A cluster that has not been started yet, with this process as its client."""
    with contextlib.closing(LoopbackCluster(tmp_path)) as loopback:
        monkeypatch.setenv("HETBENCH_LOCKS", str(tmp_path))  # tests do not share a host lock
        monkeypatch.setenv("LOGGED_FOLDER", str(tmp_path))
        monkeypatch.setenv("HETBENCH_CACHE", str(loopback.cache("client")))
        yield loopback
        print(loopback.printed())  # pytest shows this if the test has failed


@pytest.fixture(scope="session", params=["cuda", "opencl"])
def accelerator(request) -> hetbench.Accelerator:
    require(request.param)
    return discovery.open_device(inventory().preferred(request.param)[0])
