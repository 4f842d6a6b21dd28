"""Real workers in processes of their own, with `mini`."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.engine.helpers import PATIENCE_S, wait_until
from tests.jobs.toy import read
from tests.support.listening import SENTENCES, word_error_rate
from vocable.audio.decode import decode

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds workers through /proc")

# torchrun's store would listen on every interface. It shares one that its process already has.
FIRST_AGENT = """
import sys
from torch.distributed.run import main
from vocable.jobs.launch import host_store
store = host_store()
print(store.port, flush=True)
main([f"--master-port={store.port}", *sys.argv[1:]])
"""


@pytest.fixture
def start(tmp_path):
    processes = []

    def run(*arguments):
        with (tmp_path / "log").open("ab") as log:
            command = [sys.executable, *map(str, arguments)]
            options = {"cwd": tmp_path, "env": os.environ | {"OMP_NUM_THREADS": "1"}, "text": True}
            processes.append(
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, **options)
            )
        return processes[-1]

    yield run
    kill(processes)


def children(process):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(id) for path in lists for id in path.read_text().split()]


def kill(processes):
    for process in processes:
        if process.poll() is None:
            for id in [process.pid, *children(process)]:
                with suppress(ProcessLookupError):
                    os.kill(id, signal.SIGKILL)
        process.wait()
        process.stdout.close()


def two_agents(start, job):
    shared = "--nnodes=2", "--master-addr=127.0.0.1", "--nproc_per_node=1", *job, "--device=cpu"
    first = start("-c", FIRST_AGENT, "--node-rank=0", *shared)
    port = f"--master-port={first.stdout.readline().strip()}"
    return first, start("-m", "torch.distributed.run", port, "--node-rank=1", *shared)


def test_a_job_that_is_killed_twice_ends_with_each_row_once_and_right(start, tmp_path):
    texts, folder = sorted((row["text"] for row in SENTENCES), key=len)[:8], tmp_path / "out"
    (tmp_path / "lines.txt").write_text("\n".join(texts))
    job = "-m", "vocable", "synthesize", "lines.txt", "--output-dir=out", "--model=mini"
    job += ("--batch-size=1",)

    def made():
        return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.wav")}

    launcher = start(*job, "--devices=cpu,cpu")
    wait_until(made)
    os.kill(children(launcher)[-1], signal.SIGKILL)
    assert launcher.wait(PATIENCE_S) == 1
    assert "was ended by signal 9" in (tmp_path / "log").read_text()

    kept, agents = made(), two_agents(start, job)
    wait_until(lambda: len(made()) > len(kept))
    kill(agents)
    assert len(made()) < len(texts)

    kept, agents = made(), two_agents(start, job)
    printed = [agent.communicate(timeout=PATIENCE_S)[0] for agent in agents]
    assert [agent.returncode for agent in agents] == [0, 0], (tmp_path / "log").read_text()
    assert printed == [f"8 of 8 rows are done ({len(kept)} from earlier runs).\n", ""]
    assert kept.items() <= made().items()
    records = read(folder / "manifest.jsonl")
    assert [record["text"] for record in records] == texts
    assert sorted(made()) == [record["audio"] for record in records]
    assert word_error_rate(texts, [decode(folder / name)[0] for name in sorted(made())]) < 0.1
