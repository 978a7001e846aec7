"""Measures a device's ceilings with probes, which are microbenchmarks of one operation each."""

from collections.abc import Callable
from statistics import median

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.base import Device
from hetbench.devices.discovery import open_device
from hetbench.devices.info import DeviceInfo
from hetbench.worker.observers.clock import Sample, time_sample, with_held_kernels

REPEATS = 5  # after one warm-up call

Probe = Callable[[], float]  # does some work on a device, and returns the amount


def run_probes(info: DeviceInfo, threads: int) -> dict[str, float]:
    """Each probe's median rate per second, by the name of its ceiling."""
    if not info.has_event_times:
        return {}
    device = open_device(info, threads)
    if isinstance(device, Accelerator):
        from hetbench.worker.ceilings import on_accelerator

        probes = on_accelerator.make_probes(device)
    else:
        from hetbench.worker.ceilings import on_cpu

        probes = on_cpu.make_probes(device)
    device.end_setup()
    return {name: _rate(device, name, probe) for name, probe in probes.items()}


def _rate(device: Device, name: str, probe: Probe) -> float:
    amounts, rates = [], []

    def call() -> Sample:
        device.begin_sample()
        amount, sample = time_sample(device, probe)
        amounts.append(amount)
        return sample

    for _ in range(1 + REPEATS):
        sample = with_held_kernels(device, call(), call)
        seconds = {"upload": sample.upload, "download": sample.download}.get(name, sample.kernel)
        rates.append(amounts[-1] / seconds)
    return median(rates[1:])
