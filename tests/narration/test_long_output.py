"""A long narration, which another process writes."""

import os
import signal
from dataclasses import replace

import numpy as np
import pytest

from vocable.audio.encode import Tags
from vocable.audio.mastering import Mastering
from vocable.documents import Chapter
from vocable.engine.speech import Chunk
from vocable.errors import InputError, VocableError
from vocable.narration.output import Output
from vocable.narration.process import consume

RATE = 8000


def chunks():
    random = np.random.default_rng(0)
    for index in range(8):
        samples = random.normal(0, 0.1, 12 * RATE).astype(np.float32)
        chapter = Chapter(1 + index // 4, f"Part {index // 4}", "Text.")
        yield chapter, Chunk(samples=samples, sample_rate=RATE, seed=0, segment=index)


def output(path):
    return Output(path, None, None, Mastering(-20), Tags("A book"))


@pytest.mark.parametrize("name", ["book.m4b", "{chapter}.wav"])
def test_the_files_are_those_that_this_process_would_write(tmp_path, monkeypatch, name):
    with monkeypatch.context() as patched:
        patched.delattr("vocable.narration.output.writer")  # so this process cannot write
        paths = output(tmp_path / name).write(chunks(), RATE)
    written = [path.read_bytes() for path in paths]
    monkeypatch.setattr("vocable.narration.output._LONG_S", 1000)
    assert output(tmp_path / name).write(chunks(), RATE) == paths == sorted(tmp_path.iterdir())
    assert [path.read_bytes() for path in paths] == written


def test_an_interruption_leaves_the_old_file_and_nothing_else(tmp_path):
    def interrupted():
        yield from chunks()
        raise KeyboardInterrupt

    (path := tmp_path / "book.m4b").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        output(path).write(interrupted(), RATE)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


def test_the_writers_error_reaches_the_caller(tmp_path):
    with pytest.raises(InputError, match="cannot have 1 kbit/s"):
        replace(output(tmp_path / "book.m4b"), bit_rate=1000).write(chunks(), RATE)


def test_a_signal_to_every_process_leaves_the_writer_to_end_with_its_input():
    class Terminating:
        def __reduce__(self):
            return signal.raise_signal, (signal.SIGTERM,)

    assert consume(list, [1, [Terminating()], 2]) == [1, [None], 2]


def test_the_writers_death_is_told():
    class Fatal:
        def __reduce__(self):
            return os._exit, (1,)

    with pytest.raises(VocableError, match="died"):
        consume(list, [Fatal(), bytes(1 << 20)])
