"""Hardware that the tests never meet. Each card, driver and toolkit here is a fake."""

import importlib.util
import platform
import struct
import sys
import tomllib
import uuid
from types import SimpleNamespace as Fake

import numpy as np
import pytest
from asv import config, environment

import hetbench
from hetbench import DeviceError, DeviceInfo, DeviceMemoryError, InputError, InputWarning, Inventory
from hetbench.devices import discovery
from hetbench.devices.compilers import nvcc
from hetbench.devices.cuda import cupti
from hetbench.devices.cuda import driver as cuda_driver
from hetbench.devices.info import cpu_info
from hetbench.devices.opencl import identity as opencl_identity
from hetbench.devices.opencl import listing as opencl
from hetbench.history import machine
from hetbench.tools import runner
from hetbench.worker.ceilings import run_probes
from in_process import bench_in_process
from support import (
    ROOT,
    TOYS,
    assert_refused,
    bench,
    inventory,
    require,
    require_program,
    with_path,
)

CUDA_13, CUDA_12_4 = "sm_75 sm_80 sm_90 sm_100 sm_120", "sm_50 sm_61 sm_70 sm_86 sm_90"
CUDA_11_5, CUDA_12_8 = "sm_53 sm_60 sm_80 sm_86 sm_87", "sm_87 sm_90 sm_100 sm_101 sm_120"
SLICE = "NVIDIA A100-SXM4-40GB MIG 1g.5gb"
PLUGIN = """
import numpy as np
import hetbench
from hetbench import Plugin, Variant, Workload, hookimpl

@hookimpl
def describe():
    variants = [Variant(name, name) for name in ("cpu", "cuda", "opencl")]
    return Plugin("toy", [Variant("reference", "cpu"), *variants], [Workload("w")])

@hookimpl
def run_kernel(variant, problem):
    if error := problem.params.get(variant.name):
        raise getattr(hetbench, error)("as planned")
    return {"by": np.array(variant.name)}

prepare = verify = hookimpl(lambda: None)
"""


@pytest.fixture
def cuda_machine(tmp_path, monkeypatch):
    """Call it with what nvcc supports, and each card's name and compute capability."""

    def set_up(targets, *cards):
        (tmp_path / "nvcc").write_text(f"#!/bin/sh\necho {targets}")
        (tmp_path / "nvcc").chmod(0o755)
        monkeypatch.setattr(nvcc.shutil, "which", lambda _: str(tmp_path / "nvcc"))
        numbers = ("pci_domain_id", "pci_device_id", "multiprocessor_count", "l2_cache_size")
        gpus = [
            Fake(
                name=lambda name=name: name,
                compute_capability=lambda capability=capability: capability,
                total_memory=lambda: 1,
                get_attribute=lambda _: 7,
                **dict.fromkeys(numbers, 0),
            )
            for name, capability in cards
        ]

        def device(number):
            return gpus[number]

        device.count = lambda: len(gpus)
        driver = Fake(Device=device, device_attribute=Fake(PCI_BUS_ID=0), init=lambda: None)
        driver.get_driver_version = lambda: 13000
        monkeypatch.setitem(sys.modules, "pycuda", Fake(driver=driver))
        spec = importlib.util.find_spec("hetbench.devices.cuda.device")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        monkeypatch.setattr(
            discovery, "_probe", lambda b: module.list_devices() if b == "cuda" else "none"
        )
        monkeypatch.setattr(runner, "cuda_devices_here", module.list_devices)
        return module.list_devices()

    return set_up


@pytest.mark.parametrize(
    ("targets", "capability", "cure"),
    [
        (CUDA_13, (7, 0), "CUDA 12"),
        (CUDA_13, (6, 1), "CUDA 12"),
        (CUDA_12_4, (3, 7), "CUDA 11"),
        (CUDA_12_4, (12, 0), "a newer CUDA (12.8 or later)"),
        ("sm_80 sm_86", (8, 7), "a newer CUDA"),  # an Orin runs no desktop GPU's code
        ("sm_75 sm_100 sm_110", (10, 1), "CUDA 12"),
    ],
)
def test_an_nvcc_that_lacks_the_card_is_named_with_the_cure(
    cuda_machine, targets, capability, cure
):
    cuda_machine(targets, ("card", capability))
    reason = "compute capability {}.{}; put the nvcc of {} first".format(*capability, cure)
    assert reason in " ".join(bench_in_process("devices").stdout.split())
    done = bench_in_process("compare", "--plugin", TOYS / "on_device.py", "--variant=cuda")
    assert_refused(done, reason)
    with pytest.raises(InputError, match="cannot compile for compute capability"):
        hetbench.Runner("motif_pb", device="cuda:0")
    with pytest.warns(InputWarning, match=r"using cpu on cpu, as cuda on cuda:0 cannot run.*nvcc"):
        assert hetbench.Runner("motif_pb").variant.name == "cpu"


def test_only_the_card_that_nvcc_lacks_is_set_aside(cuda_machine):
    cards = cuda_machine(CUDA_13, ("V100", (7, 0)), ("GB10", (12, 1)))
    assert [card.is_library_only for card in cards] == [True, False]
    assert nvcc.architecture_for((12, 1)) == "sm_120"
    assert "cuda" not in hetbench.find_devices().missing
    assert "only PyTorch, CuPy and JAX can use cuda:0: " in bench_in_process("devices").stdout


@pytest.mark.parametrize(
    ("targets", "capability", "architecture"),
    [
        (CUDA_11_5, (8, 9), "sm_86"),
        (CUDA_11_5, (8, 7), "sm_87"),
        ("sm_80 sm_86 sm_87 sm_88", (8, 9), "sm_86"),
        (CUDA_12_8, (10, 3), "sm_100"),
        (CUDA_12_8, (10, 1), "sm_101"),
        (CUDA_13, (9, 0), "sm_90"),
    ],
)
def test_only_a_tegra_gets_a_tegras_code(cuda_machine, targets, capability, architecture):
    (card,) = cuda_machine(targets, ("card", capability))
    assert (card.obstacle, nvcc.architecture_for(capability)) == ("", architecture)


def test_cupti_is_advised_only_where_it_works_and_replaces_nothing(tmp_path, monkeypatch):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (requirement,) = extras["optional-dependencies"]["cupti"]
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert "==" in requirement and f"`pip install {requirement}`" in cupti.advice("CUDA 13.2")
    assert cupti.advice("CUDA 12.8").endswith("driver for CUDA 13, and this one is for CUDA 12.8")
    (tmp_path / "old/nvidia_cuda_cupti_cu12-12.8.90.dist-info").mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "old")])
    assert "needs libraries built for CUDA 13" in cupti.advice("CUDA 13.0")


def test_the_real_nvcc_lists_its_targets():
    require_program("nvcc")
    assert (nvcc.why_unsupported((8, 0)), nvcc.architecture_for((8, 0))) == ("", "sm_80")
    assert "compute capability 2.0" in nvcc.why_unsupported((2, 0))


@pytest.mark.parametrize(
    ("errors", "used"),
    [
        ({"cuda": "DeviceError"}, "opencl"),
        ({"cuda": "DeviceMemoryError"}, "cpu"),  # OpenCL's is the same card
        ({"cuda": "DeviceError", "opencl": "DeviceMemoryError"}, "cpu"),
    ],
)
def test_only_a_variant_that_was_not_named_falls_back(tmp_path, monkeypatch, errors, used):
    cards = [DeviceInfo(f"{b}:0", b, "card", "0000:07:00", True, 1, 1) for b in ("cuda", "opencl")]
    monkeypatch.setattr(runner, "cuda_devices_here", lambda: cards[:1])
    monkeypatch.setattr(runner, "find_devices", lambda *_, **__: Inventory([cpu_info(), *cards]))
    monkeypatch.setattr(runner, "open_device", lambda info, *_, **__: hetbench.Device(info, 1))
    (plugin := tmp_path / "toy.py").write_text(PLUGIN)
    problem, automatic = hetbench.Problem({}, 1, errors), hetbench.Runner(plugin)
    with pytest.warns(InputWarning, match="cannot run: as planned") as shown:
        assert automatic.run(problem)["by"] == automatic.variant.name == used
    assert len(shown) == len(errors)
    with pytest.raises(DeviceError):  # it has answered, and its caller may rely on it by now
        automatic.run(hetbench.Problem({}, 1, {used: "DeviceError"}))
    for named in ({"variant": "cuda"}, {"device": "cuda:0"}):
        with pytest.raises(DeviceError, match="as planned"):
            hetbench.Runner(plugin, **named).run(problem)


def test_the_limit_on_one_opencl_buffer_is_named():
    require("opencl")
    device = discovery.open_device(inventory().preferred("opencl")[0])
    with pytest.raises(
        DeviceMemoryError, match=f"limit on one buffer.*{device.max_buffer_bytes:,}"
    ):
        device.zeros(2 * device.info.memory_bytes, np.uint8)


@pytest.mark.parametrize(
    ("status", "exit_code"), [("OUT_OF_HOST_MEMORY", 2), ("DEVICE_NOT_AVAILABLE", 1)]
)
def test_an_opencl_device_that_refuses_a_context_is_named(monkeypatch, status, exit_code):
    def refuse(_):
        raise opencl.cl.RuntimeError(f"Context failed: {status}")

    require("opencl")
    monkeypatch.setattr(opencl.cl, "Context", refuse)
    fasta = ROOT / "tests/plugins/motif_pb/inputs/clean.fa"
    done = bench_in_process("motif", fasta, "--variant=opencl")
    assert (done.returncode, status in done.stderr) == (exit_code, True)
    assert done.stderr.startswith("error: opencl:0 does not open")
    assert ("too little free memory" in done.stderr) == (exit_code == 2)


@pytest.mark.parametrize(("status", "kind"), [(2, DeviceMemoryError), (46, DeviceError)])
def test_a_cuda_device_that_refuses_a_context_is_named(monkeypatch, status, kind):
    driver = Fake(cuDevicePrimaryCtxRetain=lambda *_: status, cuGetErrorString=lambda *_: 0)
    monkeypatch.setattr(cuda_driver, "library", lambda: driver)
    with pytest.raises(DeviceError, match="cuda:1 does not open") as raised:
        cuda_driver.primary_context(Fake(name="cuda:1", number=1))
    assert raised.type is kind


def opencl_platform(name, *devices):
    """Each device is a model's name and its other attributes."""
    own = Fake(name=name, get_devices=lambda: natives)
    common = {"type": opencl.cl.device_type.GPU, "extensions": "", "driver_version": "1"}
    common |= dict.fromkeys(("max_compute_units", "global_mem_size", "global_mem_cache_size"), 1)
    natives = [
        Fake(**common | fields, platform=own, name=model, handle=object())
        for model, fields in devices
    ]
    return own


def listed(monkeypatch, *platforms):
    monkeypatch.setattr(opencl.cl, "get_platforms", lambda: platforms)
    monkeypatch.setattr(opencl_identity, "_query", lambda native, name: native.answers[name])
    return [(one.model, one.is_gpu, one.identity) for one in opencl.list_devices()]


@pytest.mark.parametrize(
    ("name", "size"),
    [("AMD Accelerated Parallel Processing", 0), ("rusticl", 0), ("Intel(R) OpenCL Graphics", 99)],
)
def test_a_cache_size_is_given_only_if_it_is_the_last_caches(monkeypatch, name, size):
    vendor = opencl_platform(name, ("card", {"global_mem_cache_size": 99}))
    monkeypatch.setattr(opencl.cl, "get_platforms", lambda: [vendor])
    assert [card.cache_bytes for card in opencl.list_devices()] == [size]


def test_apples_opencl_has_no_ceilings(monkeypatch):
    apple = opencl_platform("Apple", ("Apple M2", {}))
    monkeypatch.setattr(opencl.cl, "get_platforms", lambda: [apple])
    (card,) = opencl.list_devices()
    assert run_probes(card, 1) == {}


def test_apples_opencl_gives_only_the_total(tmp_path):
    require("opencl")
    disguise = "import pyopencl; pyopencl.Platform.name = 'Apple'"
    (tmp_path / "sitecustomize.py").write_text(disguise)
    arguments = ("--plugin", TOYS / "on_device.py", "--variant=opencl", "--quick", "--json=r.json")
    done = bench("compare", *arguments, env=with_path(tmp_path), cwd=tmp_path)
    assert "this driver's events give no true times" in done.stdout, done.stdout + done.stderr
    (row,) = hetbench.load_run(tmp_path / "r.json").results
    assert [phase for phase, time in row.seconds.items() if time is not None] == ["init", "total"]
    assert (row.status, row.clock, row.kernels) == ("verified", "wall", {})


def test_an_fpga_emulator_is_no_gpu_and_gives_way_to_a_cpu_driver(monkeypatch):
    kinds, model = opencl.cl.device_type, "Intel(R) FPGA Emulation Device"
    emulator = opencl_platform(
        "Intel(R) FPGA Emulation Platform", (model, {"type": kinds.ACCELERATOR})
    )
    runtime = opencl_platform("Intel(R) OpenCL", ("Xeon", {"type": kinds.CPU}))
    assert listed(monkeypatch, emulator) == [(model, False, "cpu")]
    assert listed(monkeypatch, emulator, runtime) == [("Xeon", False, "cpu")]


@pytest.mark.parametrize(
    ("extension", "fields", "expected"),
    [
        (
            "cl_amd_device_attribute_query",
            lambda n: {"topology_amd": Fake(bus=n - 63, device=0, function=0)},
            "0000:c2:00",
        ),
        (
            "cl_khr_pci_bus_info",
            lambda n: {"answers": {0x410F: struct.pack("4I", n, 3, 0, 0)}},
            "0001:03:00",
        ),
        (
            "cl_khr_device_uuid",
            lambda n: {"answers": {0x106A: uuid.UUID(int=n + 1).bytes}},
            str(uuid.UUID(int=2)),
        ),
    ],
)
def test_a_card_is_the_same_whichever_others_are_visible(monkeypatch, extension, fields, expected):
    cards = [("card", {"extensions": extension, **fields(number)}) for number in (0, 1)]
    first, second = listed(monkeypatch, opencl_platform("vendor", *cards))
    assert first != second == ("card", True, expected)
    assert listed(monkeypatch, opencl_platform("vendor", cards[1])) == [second]
    assert len(listed(monkeypatch, opencl_platform("vendor", cards[1], cards[1]))) == 2


def test_a_query_that_pyopencl_lacks_reaches_the_real_driver():
    require("opencl")
    native, name = opencl.native_devices()[0][1], opencl.cl.device_info.MAX_COMPUTE_UNITS
    assert opencl_identity._query(native, name) == struct.pack("I12x", native.max_compute_units)


def test_mig_slices_differ_and_are_the_same_through_opencl(cuda_machine, monkeypatch):
    monkeypatch.setattr(cuda_driver, "get", lambda _, n, kind: kind(*uuid.UUID(int=n).bytes))
    slices = cuda_machine(CUDA_13, (SLICE, (8, 0)), (SLICE, (8, 0)), ("A100", (8, 0)))
    expected = [f"0000:07:00/MIG-{uuid.UUID(int=number)}" for number in (0, 1)]
    assert [one.identity for one in slices] == [*expected, "0000:07:00"]
    monkeypatch.setattr(cuda_driver, "list_devices", lambda: slices[1:2])
    monkeypatch.setattr(opencl, "_cache_bytes", lambda *_: 0)
    fields = {"pci_domain_id_nv": 0, "pci_bus_id_nv": 7, "pci_slot_id_nv": 0}
    nvidia = opencl_platform(
        "NVIDIA CUDA", (SLICE, {"extensions": opencl.NVIDIA_QUERIES, **fields})
    )
    assert listed(monkeypatch, nvidia) == [(SLICE, True, expected[1])]


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_the_pocl_wheel_is_asked_for_only_where_it_exists(monkeypatch, processor):
    monkeypatch.setattr(platform, "machine", lambda: processor)
    monkeypatch.setattr(opencl.cl, "get_platforms", list)
    assert ("pip install" in discovery._list_devices("opencl")) == (processor == "x86_64")
    monkeypatch.setattr(machine.Machine, "load", machine.Machine.load)  # to be put back
    monkeypatch.setattr(environment, "iter_matrix", environment.iter_matrix)
    machine.setup()
    (settings,) = environment.iter_matrix(
        "virtualenv", ["3.11"], config.Config.load(ROOT / "asv.conf.json")
    )
    assert ("req", "pyopencl") in settings
    assert (("req", machine.POCL_WHEEL) in settings) == (processor == "x86_64")
