from types import SimpleNamespace

import pytest

from hetbench import DeviceError
from hetbench.devices.opencl import listing as opencl


def test_a_pocl_that_does_not_know_the_cpu_is_refused_with_the_remedy(monkeypatch):
    platform = SimpleNamespace(name=opencl.POCL)
    version = "OpenCL 1.2 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-generic"
    platform.get_devices = lambda: [SimpleNamespace(platform=platform, version=version)]
    monkeypatch.setattr(opencl.cl, "get_platforms", lambda: [platform])
    with pytest.raises(DeviceError, match=r"older than the CPU.*pocl-opencl-icd"):
        opencl.list_devices()
