from types import SimpleNamespace

import pynvml
import pytest

import hetbench
from hetbench import DeviceInfo
from hetbench.devices.discovery import open_device
from hetbench.worker.observers.gpu_monitor import GpuMonitor
from support import TOYS, inventory, require


def gpu(backend, identity="0000:01:00"):
    return DeviceInfo(f"{backend}:0", backend, "a GPU", identity, True, 1, 1)


@pytest.mark.parametrize(
    ("reasons", "users", "phrases"),
    [(0x1, 1, []), (0x24, 1, ["power cap and heat, to 1200 of 1980 MHz"]), (0, 3, ["2 other"])],
)
@pytest.mark.parametrize(("offered", "removed"), [("Event", "Throttle"), ("Throttle", "Event")])
@pytest.mark.parametrize(("identity", "key"), [("0:1:0", "PciBusId"), ("0:1:0/MIG-1", "UUID")])
def test_warnings_give_the_figure(
    monkeypatch, reasons, users, phrases, offered, removed, identity, key
):
    monkeypatch.delattr(pynvml, f"nvmlDeviceGetCurrentClocks{removed}Reasons", raising=False)
    answers = {
        "Init": None,
        f"DeviceGetHandleBy{key}": "handle",
        f"DeviceGetCurrentClocks{offered}Reasons": reasons,
        "DeviceGetTotalEnergyConsumption": 1,
        "DeviceGetClockInfo": 1200,
        "DeviceGetMaxClockInfo": 1980,
        "DeviceGetComputeRunningProcesses": [SimpleNamespace(usedGpuMemory=1 << 20)] * users,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", lambda *_, answer=answer: answer, raising=False)
    monitor = GpuMonitor(gpu("cuda", identity))
    assert monitor.poll() == (reasons == 0x24)
    assert len(monitor.warnings) == len(phrases)
    assert all(
        phrase in text for phrase, text in zip(phrases, monitor.warnings.values(), strict=True)
    )


def test_a_real_gpu_gives_cold_rows_memory_energy_and_a_warning_of_other_processes():
    require("cuda")
    open_device(inventory().preferred("cuda")[0])  # this is the other process
    options = {"variants": ["cuda"], "caches": ["warm", "cold"], "processes": 4}
    warm, cold = hetbench.compare(TOYS / "on_device.py", **options).results[:2]
    assert (warm.cache, cold.cache, cold.status) == ("warm", "cold", "verified")
    assert warm.peak_device_bytes == cold.peak_device_bytes == 2 * 8 * 1000
    assert warm.joules_an_item > 0
    assert any("other process" in warning for warning in warm.warnings)
