import json
import threading
from types import SimpleNamespace

import pytest

import hetbench
from hetbench import DeviceInfo
from hetbench.devices.discovery import open_device
from hetbench.measure import card
from support import TOYS, bench, inventory, require


def gpu(backend, identity="0000:01:00"):
    return DeviceInfo(f"{backend}:0", backend, "a GPU", identity, True, 1, 1)


def test_one_card_is_taken_in_turn_through_either_back_end(tmp_path, monkeypatch):
    monkeypatch.setattr(card, "LOCK_FOLDER", tmp_path)
    events, is_waiting = [], threading.Event()

    def second_run():
        with card.exclusive_use(gpu("opencl"), is_waiting.set):
            events.append("second")

    with card.exclusive_use(gpu("cuda"), pytest.fail):
        with card.exclusive_use(gpu("cuda", "0000:02:00"), pytest.fail):
            events.append("another card")
        (thread := threading.Thread(target=second_run)).start()
        assert is_waiting.wait(60)
        events.append("first")
    thread.join()
    assert events == ["another card", "first", "second"]


@pytest.mark.parametrize(
    ("reasons", "users", "phrases"),
    [(0x1, 1, []), (0x24, 1, ["power cap and heat, to 1200 of 1980 MHz"]), (0, 3, ["2 other"])],
)
def test_warnings_give_the_figure(monkeypatch, reasons, users, phrases):
    answers = {
        "Init": None,
        "DeviceGetHandleByPciBusId": "card",
        "DeviceGetCurrentClocksThrottleReasons": reasons,
        "DeviceGetClockInfo": 1200,
        "DeviceGetMaxClockInfo": 1980,
        "DeviceGetComputeRunningProcesses": [SimpleNamespace(usedGpuMemory=1 << 20)] * users,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(card.pynvml, f"nvml{name}", lambda *_, answer=answer: answer)
    watch = card.CardWatch(gpu("cuda"))
    watch.look()
    assert len(watch.warnings) == len(phrases)
    assert all(
        phrase in text for phrase, text in zip(phrases, watch.warnings.values(), strict=True)
    )


def test_on_a_real_card_there_are_cold_rows_memory_energy_and_a_warning_of_company():
    require("cuda")
    open_device(inventory().preferred("cuda")[0])  # this process is the company
    options = {"variants": ["cuda"], "caches": ["warm", "cold"], "processes": 4}
    warm, cold = hetbench.compare(TOYS / "on_device.py", **options).results[:2]
    assert (warm.cache, cold.cache, cold.status) == ("warm", "cold", "verified")
    assert warm.peak_device_bytes == cold.peak_device_bytes == 2 * 8 * 1000
    assert warm.joules_an_item > 0
    assert any("other process" in warning for warning in warm.warnings)


def test_measured_ceilings_give_the_table_a_share(tmp_path):
    require("opencl")
    assert "random_read" in bench("devices", "--measure").stdout
    arguments = (
        "--plugin=motif_pb",
        "-pbases=60",
        "--variant=cpu",
        "--variant=opencl",
        "--processes=2",
    )
    done = bench("compare", *arguments, "--json", tmp_path / "run.json")
    assert "of popcount ceiling" in done.stdout
    for row in json.loads((tmp_path / "run.json").read_text())["results"]:
        assert (row["work"], len(row["samples"]["total"])) == (920 * 920 * 4, 2)
        assert row["ceiling_rate"] > 0
