"""The processes that read audio."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from tests.support.paths import MINI, ROOT
from vocable import InputError
from vocable.corpus.recordings import read_prompt
from vocable.jobs import readers
from vocable.jobs.hashes import hash_file
from vocable.jobs.readers import Readers


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(readers, "count_cores", lambda: 4)


@pytest.mark.parametrize(("most", "num_rows", "count"), [(2, 64, 2), (8, 64, 3), (8, 63, 0)])
def test_only_a_large_job_gets_processes_and_one_core_is_left(most, num_rows, count):
    with closing(Readers(os.getpid, most, num_rows)) as read:
        others = {read() for _ in range(8)} - {os.getpid()}
    assert len(others) == count
    for pid in others:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_each_thread_gets_what_it_would_have_read_itself():
    calls = [(str(p), 0, 30, narrow) for p in MINI.glob("*/*.wav") for narrow in (False, True)] * 3
    with closing(Readers(read_prompt, 2, 64)) as read, ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda call: read(*call), calls)
        for call, (hashed, clip) in zip(calls, found, strict=True):
            assert {"digest", "waves"} <= vars(clip).keys()
            _, own = read_prompt(*call)
            assert (hashed, clip.digest) == (hash_file(call[0]), own.digest)
            np.testing.assert_equal(clip.waves, own.waves)
        with pytest.raises(InputError, match=r"'nobody\.wav' does not exist"):
            read("nobody.wav", 0, 30, False)


def test_a_death_fails_only_the_call_that_caused_it():
    with closing(Readers(eval, 1, 64)) as read:
        os.kill(read("os.getpid()"), 9)
        assert read("print('noise') or 1") == 1
        with pytest.raises(InputError, match="process that read its audio died"):
            read("os._exit(1)")
        assert read("2") == 2


def test_they_start_without_torch():
    with closing(Readers(exec, 1, 64)) as read, pytest.raises(KeyError, match="torch"):
        read(
            "import vocable.corpus.recordings, vocable.distill.inputs.utterances; "
            "sys.modules['torch']"
        )


def test_they_neither_run_the_callers_script_again_nor_outlive_it(tmp_path):
    (script := tmp_path / "unguarded.py").write_text(
        "import os; from vocable.jobs import readers\n"
        "readers.count_cores = lambda: 2\n"
        "read = readers.Readers(os.getpid, 1, 64)\n"
        "print(read() != os.getpid(), flush=True); os.kill(os.getpid(), 9)"
    )
    (tmp_path / "pickle.py").write_text("raise SystemExit('a file of the working folder ran')")
    command, env = [sys.executable, "-P", script], os.environ | {"PYTHONPATH": str(ROOT / "src")}
    # Standard error is theirs too, so this returns only once they have ended.
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, timeout=120)
    assert (done.stdout, done.stderr) == (b"True\n", b"")
