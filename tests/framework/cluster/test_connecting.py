import json
import socket
import subprocess
import sys

import dask
import psutil
import pytest

import hetbench
from hetbench.cluster import connection, hosts
from support import TOYS, assert_refused, require_program

MAIN = "from hetbench.cli import main; main()"


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 1)
    monkeypatch.setattr(hosts, "FIRST_WORKER_SECONDS", 0.1)


def compare(address):
    return hetbench.compare(TOYS / "faulty.py", variants=["reference"], quick=True, cluster=address)


def test_dask_is_needed_only_for_a_cluster():
    def without_dask(*arguments):
        code = f"import sys; sys.modules['dask'] = sys.modules['distributed'] = None; {MAIN}"
        command = [
            sys.executable,
            "-c",
            code,
            "compare",
            "--plugin",
            TOYS / "faulty.py",
            *arguments,
        ]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert without_dask("--variant=reference", "--quick").returncode == 0
    assert_refused(without_dask("--cluster=local"), "pip install", "[cluster]")


@pytest.mark.parametrize("listens", [False, True])
def test_a_scheduler_that_is_absent_or_silent_is_an_error(listens):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        with pytest.raises(
            hetbench.InputError, match=f"cannot reach a Dask scheduler at {address}"
        ):
            compare(address)


@pytest.mark.parametrize("content", [None, "", '{"address": "tcp://127', "[]", '{"address": 1}'])
def test_a_bad_scheduler_file_is_an_error(tmp_path, content):
    if content is not None:
        (tmp_path / "s.json").write_text(content)
    cause = "No such file" if content is None else "is not a file of `dask scheduler"
    with pytest.raises(hetbench.InputError, match=f"s.json: {cause}"):
        compare(str(tmp_path / "s.json"))


def test_a_local_cluster_opens_no_port():
    def note_sockets(*_):
        sockets = psutil.Process().net_connections("all")
        listening.update(one.laddr for one in sockets if one.status == psutil.CONN_LISTEN)

    listening = set()
    note_sockets()
    before = set(listening)
    options = {"variants": ["right"], "quick": True, "progress": note_sockets}
    assert hetbench.compare(TOYS / "faulty.py", cluster="local", **options).ok
    assert listening == before


def test_tls_is_honoured_and_a_cluster_needs_a_worker(loopback, monkeypatch):
    def certify(name):
        pem = loopback.folder / f"{name}.pem"
        command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hetbench"
        files = ["-keyout", pem.with_suffix(".key"), "-out", pem]
        subprocess.run([require_program("openssl"), *command.split(), *files], check=True)
        return {"cert": str(pem), "key": str(pem.with_suffix(".key"))}

    ours, untrusted = certify("ours"), certify("untrusted")
    roles = dict.fromkeys(("scheduler", "worker", "client"), ours)
    settings = {"require-encryption": True, "tls": {"ca-file": ours["cert"], **roles}}
    (config := loopback.folder / "dask.json").write_text(
        json.dumps({"distributed": {"comm": settings}})
    )
    monkeypatch.setenv("DASK_CONFIG", str(config))
    loopback.start_scheduler()
    assert loopback.address.startswith("tls://")
    with pytest.raises(hetbench.InputError, match="TLS settings"):
        compare(loopback.file)
    with dask.config.set(
        {"distributed.comm": dask.config.merge(dask.config.get("distributed.comm"), settings)}
    ):
        with pytest.raises(hetbench.InputError, match="has no workers"):
            compare(loopback.file)
        loopback.start_worker("alpha")
        loopback.wait_for_workers()
        assert [(row.host, row.status) for row in compare(loopback.file).results] == [
            ("alpha", "verified")
        ]
        with (
            dask.config.set({f"distributed.comm.tls.client.{k}": v for k, v in untrusted.items()}),
            pytest.raises(hetbench.InputError, match="TLS settings"),
        ):
            compare(loopback.file)
