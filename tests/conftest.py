import contextlib
import os

import pytest

import hetbench
from hetbench.devices.discovery import open_device
from lab import Lab
from support import inventory, require


def pytest_configure(config):
    # Compiled code is keyed by its source, so it is safe to keep from one test run to the next.
    os.environ.setdefault("HETBENCH_CACHE", str(config.rootpath / ".pytest_cache" / "hetbench"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HETBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """This process is its client."""
    with contextlib.closing(Lab(tmp_path)) as lab:
        monkeypatch.setenv("HETBENCH_LOCKS", str(tmp_path))  # no test waits for another's host
        monkeypatch.setenv("LOGGED_FOLDER", str(tmp_path))
        monkeypatch.setenv("HETBENCH_CACHE", str(lab.cache("client")))
        yield lab


@pytest.fixture(scope="session", params=["cuda", "opencl"])
def accelerator(request) -> hetbench.Accelerator:
    require(request.param)
    return open_device(inventory().preferred(request.param)[0])
