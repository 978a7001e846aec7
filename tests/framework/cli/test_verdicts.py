"""What a program or a CI job learns from `bench compare` and `bench check`."""

import json
import os
import resource
import subprocess

import pytest

import hetbench
from in_process import bench_in_process
from support import BENCH, TOYS, assert_refused, bench, with_path

PLUGIN = """
import hetbench
plugin = hetbench.Benchmark("toy")
plugin.inputs(lambda rng: rng.random(3))
plugin.reference(lambda x: 2 * x)
plugin.variant("cpu", name="lacks_library")(lambda x: __import__("triton"))
plugin.variant("cuda", name="lacks_device")(lambda x: 3 * x)
"""
RIGHT = "plugin.variant('cpu', name='right')(lambda x: x + x)"


@pytest.mark.parametrize("command", [("compare", "--quick"), ("check",)])
@pytest.mark.parametrize(
    ("more", "flags", "cause"),
    [
        ("", [], "no variant but the reference"),
        ("", ["--variant=reference"], None),
        (RIGHT, [], None),
        (RIGHT, ["--require=right"], None),
        (RIGHT, ["--variant=right", "--variant=lacks_library"], "lacks its library"),
        (RIGHT, ["--require=lacks_library"], "lacks_library is required"),
        (RIGHT, ["--variant=right", "--require=lacks_device"], "lacks_device is required"),
    ],
)
def test_a_run_that_proved_too_little_fails(tmp_path, command, more, flags, cause):
    (tmp_path / "triton.py").write_text("raise ModuleNotFoundError(name='triton')")
    (tmp_path / "toy.py").write_text(PLUGIN + more)
    options = {"cwd": tmp_path, "env": with_path(tmp_path) | {"CUDA_VISIBLE_DEVICES": ""}}
    done = bench(*command, "--plugin=toy.py", "--json=out.json", *flags, **options)
    assert done.returncode == bool(cause), done.stdout + done.stderr
    assert (cause or "") in done.stdout + done.stderr
    if command[0] == "compare":
        assert hetbench.load_run(tmp_path / "out.json").ok == (not cause)
    else:
        assert json.loads((tmp_path / "out.json").read_text())["ok"] == (not cause)


def test_verify_only_gives_verdicts_and_no_times_in_every_output(tmp_path):
    flags = ("--plugin", TOYS / "tunable.py", "-pstep=5,7", "-pn=60,80", "--verify-only")
    files = [f"--{kind}={tmp_path}/run.{kind}" for kind in ("json", "csv", "html")]
    done = bench_in_process("compare", *flags, *files)
    assert done.returncode == 1 and "vs ref" not in done.stdout
    run = hetbench.load_run(tmp_path / "run.json")
    verdicts = [(row.status, row.inputs, row.total) for row in run.results]
    assert verdicts == [("verified", 2, None), ("verified", 2, None), ("wrong", None, None)] * 2
    assert "4 verified" in (tmp_path / "run.html").read_text()
    assert {change.verdict for change in hetbench.diff_runs(run, run)} == {"inconclusive", "broken"}
    assert_refused(bench_in_process("compare", *flags, "--processes=2"), "times nothing")


def test_with_a_dash_standard_output_holds_only_json(tmp_path):
    flags = ("--plugin", TOYS / "faulty.py", "--variant=right", "--variant=raises", "-pn=60")
    compared = bench("compare", *flags, "--quick", "--json", "-", cwd=tmp_path)
    assert [row["failure"] for row in json.loads(compared.stdout)["results"]] == [None, "exception"]
    checked = bench("check", *flags, "--json", "-", cwd=tmp_path)
    last = json.loads(checked.stdout)["findings"][-1]
    assert (last["variant"], last["outcome"], last["failure"]) == ("raises", "failed", "exception")
    assert all("out of luck" in done.stderr for done in (compared, checked))
    assert list(tmp_path.iterdir()) == []


def test_json_on_standard_output_survives_a_plugins_prints_and_a_file_with_text(tmp_path):
    chatter = (
        "import os; print('loading')\n"
        "plugin.inputs(lambda rng: print('preparing') or os.system('echo make') or rng.random(3))\n"
    )
    (tmp_path / "toy.py").write_text(PLUGIN + chatter + RIGHT)
    for command in (("compare", "--quick"), ("check",)):
        (log := tmp_path / "log").write_text("earlier\n")
        with log.open("a") as stream:
            arguments = [*BENCH, *command, "--plugin=toy.py", "--variant=right", "--json=-"]
            subprocess.run(arguments, cwd=tmp_path, stdout=stream, check=True)
        assert json.loads(log.read_text().removeprefix("earlier\n"))


def test_a_named_variant_without_its_compiler_fails_the_run(tmp_path):
    in_c = "\nplugin.variant('cpu', name='c')(lambda x, device: device.compile_source(''))"
    (tmp_path / "toy.py").write_text(PLUGIN + RIGHT + in_c)
    flags = ("--plugin=toy.py", "--variant=right", "--variant=c", "--verify-only")
    done = bench("compare", *flags, cwd=tmp_path, env=os.environ | {"CXX": "absent"})
    assert done.returncode == 1 and "c was named" in done.stderr


def test_no_room_for_the_references_answer_is_no_verdict(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    (tmp_path / "toy.py").write_text(PLUGIN.replace("2 * x", "x.repeat(10**5)") + RIGHT)
    flags = ("--plugin=toy.py", "--variant=right", "--quick")
    done = bench("compare", *flags, cwd=tmp_path, preexec_fn=limit_files)
    assert_refused(done, "cannot hold the reference's answer", "TMPDIR")
    assert "failed" not in done.stdout
