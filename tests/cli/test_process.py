"""What shows only in a process of its own: imports, pipes, signals and the hub's settings."""

import os
import signal
import subprocess
import sys
import threading
import tomllib
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.models.checkpoint.mock_hub import MockHub
from tests.support.paths import MINI, ROOT
from vocable.models.checkpoint.hub import DEFAULT_MODEL

ENV = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
ENV["PYTHONPATH"] = str(ROOT / "src")
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
WITHOUT_TORCH = (
    "import sys; from vocable.cli import main; status = main(); "
    "assert 'torch' not in sys.modules; sys.exit(status)"
)


def without_torch(*arguments, env=ENV):
    command = [sys.executable, "-c", WITHOUT_TORCH, *arguments]
    return subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=120)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((), "convert"),
        (("--help",), "convert"),
        (("say", "-h"), "Speak a text."),
        (("--version",), f"vocable {VERSION}"),
    ],
)
def test_help_does_without_torch(arguments, expected):
    done = without_torch(*arguments, env=ENV | {"PYTHONUTF8": "1"})
    assert (done.returncode, done.stderr) == (0, "")
    assert expected in done.stdout


def test_say_collects_garbage_again_once_torch_is_imported():
    program = "import gc; from vocable.cli import main; print(main(), gc.isenabled())"
    command = [sys.executable, "-c", program, "say", "Hi.", "-o", "hi.unknown"]
    done = subprocess.run(command, env=ENV, capture_output=True, encoding="utf-8", timeout=120)
    assert done.stdout == "2 True\n"


@pytest.fixture
def hub(tmp_path):
    with MockHub({DEFAULT_MODEL: MINI}) as server:
        server.env = ENV | {
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(tmp_path),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_download_prints_the_folder(hub):
    done = without_torch("download", env=hub.env)
    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.strip(), "llm.pt").read_bytes() == (MINI / "llm.pt").read_bytes()


def test_a_hub_that_is_down_gets_one_line_of_advice(hub):
    hub.is_down = True
    done = without_torch("download", env=hub.env)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert "--model mini" in line


@contextmanager
def speaking():
    """A process that has been heard to speak, while its input is still open."""
    command = [sys.executable, "-m", "vocable", "say", "-o", "-", "--model", "mini", "--seed", "1"]
    with subprocess.Popen(command, env=ENV, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            process.stdin.write(b"Good morning to you. And ")
            process.stdin.flush()
            sound = process.stdout.read(10_000)
            assert (sound[:4], len(sound)) == (b"RIFF", 10_000)
            assert process.stderr.readline().startswith(b"note: Running on ")
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def test_piped_text_is_spoken_as_it_comes_until_the_listener_leaves():
    with speaking() as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_ctrl_c_ends_quietly():
    with speaking() as process:
        process.send_signal(signal.SIGINT)
        process.stdout.read()
        assert (process.stderr.read(), process.wait()) == (b"", 130)


posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and a shell")
SLOW_TO_UNWIND = """
import pathlib, time, typer
from vocable.cli import exits
from vocable.files import replacing
exits._UNWINDING_S = {patience_s}
app = typer.Typer()
@app.command()
def work(path: pathlib.Path):
    with replacing(path) as scratch:
        try:
            scratch.touch()
            print("working", flush=True)
            time.sleep(60)
        finally:
            print("unwinding", flush=True)
            time.sleep(60)
exits.run_as_process(app)
"""


@posix_only
@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_unwinds_briefly_and_a_second_ends_it(tmp_path, name, twice):
    number, program = signal.Signals[name], SLOW_TO_UNWIND.format(patience_s=60 if twice else 0.3)
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("the signal is ignored here, and so in the command")
    command = [sys.executable, "-c", program, tmp_path / "out"]
    with subprocess.Popen(command, env=ENV, stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline() == b"working\n"
        process.send_signal(number)
        assert process.stdout.readline() == b"unwinding\n"
        if twice:
            process.send_signal(number)
        assert (process.wait(30), process.stderr.read()) == (128 + number, b"")
    assert not any(tmp_path.iterdir())


@posix_only
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("voices list >&-", 0),
        ("download --model mini <&- >&- 2>&-", 0),
        ("download --model absent 2>&-", 2),
        ("download --model absent 2</dev/null", 2),
        ("say Hello. -o - >&-", 2),
    ],
)
def test_closed_streams_change_no_status(line, status):
    command = ["sh", "-c", f'exec "$0" -m vocable {line}', sys.executable]
    done = subprocess.run(command, env=ENV, capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, b"Traceback" in done.stderr) == (status, b"", False)
