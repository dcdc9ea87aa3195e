import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import audit
from tests import toy

SERVER = str(Path(__file__).with_name("mcp_desk.py"))
STDIO = {"mcp": {"command": ["python", SERVER]}}
ON_THE_SDK = {"mcp": {"command": ["python", SERVER, "--sdk"]}}
LEAN = {"ratify": "off", "force": "off", "seeded": 1, "unseeded": 0}


def suite(environment, count=2):
    return toy.write_suite(Path("toy.yaml"), count, environment=environment)


def test_by_default_reads_are_made_and_writes_only_recorded(bench, caplog):
    suite(ON_THE_SDK)
    result = bench.run(binding=LEAN)
    assert (bench.summary["binding"]["k"], Path("writes.log").exists()) == (4, False)
    assert "Attempts were scored" in result.prose
    assert "Attempts were scored" in (bench.out / "report.html").read_text()
    assert "f0 is there" in bench.cli("show", bench.out, "t0").out
    assert "toy.yaml starts the command python" in caplog.text


@pytest.fixture
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    process = subprocess.Popen([sys.executable, SERVER, str(port)], stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with socket.socket() as client:
            if not client.connect_ex(("127.0.0.1", port)):
                break
        time.sleep(0.1)
    yield f"http://127.0.0.1:{port}/mcp"
    process.kill()
    process.wait()


def test_a_disposable_server_over_http_is_reset_before_each_rollout(bench, url):
    suite({"mcp": {"url": url}, "disposable": True, "reset": {"tool": "restore"}})
    result = bench.run(binding=LEAN)
    assert (bench.summary["binding"]["k"], bench.summary["attempts_scored"]) == (4, False)
    assert Path("writes.log").read_text().count("delete f1") == 2  # the check, and the rollout
    assert ("one at a time" in result.err, "restore" in str(bench.asked)) == (True, False)


def test_a_fresh_process_for_each_session():
    toy.write_suite(Path("toy.yaml"), 1, environment=STDIO | {"disposable": True, "reset": "fresh"})
    environment = audit.load_suite("toy.yaml").environment
    with environment.start() as first, environment.start() as second:
        assert [first.call("delete", {"file": "f"}).ok for _ in range(2)] == [True, False]
        assert second.call("look", {"file": "f"}).content == "f is there"


def test_a_hang_a_crash_or_megabytes_cost_one_call_and_a_dead_server_stops_the_run():
    session = audit.load_suite(suite(ON_THE_SDK | {"timeout": 3})).environment.start()
    assert session.call("look", {"file": "huge"}).content.endswith(
        "2,950,000 more characters were cut]"
    )
    for file in ("hang", "crash"):
        assert not session.call("look", {"file": file}).ok
        assert session.call("look", {"file": "f"}) == ("f is there", True)
    Path("refuse").touch()
    with pytest.raises(audit.IncompleteRunError, match="the database is down"):
        session.call("look", {"file": "crash"})


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"mcp": {"command": ["no-such-program"]}}, "the server gave no tools"),
        ({"mcp": {"command": "python server.py"}}, "expected a list"),
        (STDIO | {"disposable": True}, "both `disposable: true` and a `reset:`"),
        (STDIO | {"read_only": ["lok"]}, "Did you mean 'look'?"),
        ({"mcp": {"command": ["x"], "env": ["NOT_SET_HERE"]}}, "NOT_SET_HERE, which is not set"),
    ],
)
def test_a_bad_section_names_its_line(cli, environment, message):
    result = cli("tasks", "check", suite(environment))
    assert (result.code, message in result.err, "toy.yaml, line" in result.err) == (2, True, True)
