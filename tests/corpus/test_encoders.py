"""The processes that encode a job's files."""

import os

import numpy as np
import pytest

from vocable import InputError, VocableError
from vocable.audio.encode import to_bytes
from vocable.audio.resample import resample
from vocable.corpus.encoders import encoding, giving_way
from vocable.jobs import readers

RATE = 24_000
TAKES = [np.random.default_rng(n).uniform(-1, 1, n).astype(np.float32) for n in (1, 9001, 270_000)]


@pytest.fixture(autouse=True)
def started(monkeypatch):
    """The processes of a pool that has one at a time."""
    found, start = [], readers._Reader._start

    def noting(reader):
        start(reader)
        found.append(reader.process)

    monkeypatch.setattr(readers, "count_cores", lambda: 2)
    monkeypatch.setattr(readers._Reader, "_start", noting)
    return found


class Computed:
    """What a process gets by evaluating the code, when it is sent this."""

    def __init__(self, code):
        self.code = code

    def __reduce__(self):
        return eval, (self.code,)


def without_serials(ogg):
    """FFmpeg draws a number for each file, which is in each page's header and its checksum."""
    return [page[:10] + page[14:18] + page[22:] for page in ogg.split(b"OggS")]


@pytest.mark.parametrize(
    ("format", "rate"),
    [("wav", 44_100), ("flac", RATE), ("mp3", 16_000), ("opus", RATE), ("m4a", RATE)],
)
def test_a_process_makes_the_same_bytes_which_outlast_it(started, format, rate):
    with encoding(format, rate, 64) as encode:
        contents = [encode(samples, RATE) for samples in TAKES]
    assert [process.poll() is None for process in started] == [False]
    view = without_serials if format == "opus" else bytes
    for samples, content in zip(TAKES, contents, strict=True):
        assert view(content()) == view(to_bytes(resample(samples, RATE, rate), rate, format))


@pytest.mark.parametrize(("format", "num_rows"), [("mp3", 63), ("wav", 64), ("tokens", 64)])
def test_a_job_that_is_small_or_has_little_to_encode_starts_no_process(started, format, num_rows):
    with encoding(format, RATE, num_rows):
        assert not started


def test_a_dead_process_is_replaced_and_a_second_death_is_no_fault_of_the_input(started):
    with encoding("flac", RATE, 64) as encode:
        os.kill(started[0].pid, 9)
        assert encode(TAKES[1], RATE)() == to_bytes(TAKES[1], RATE, "flac")
        with pytest.raises(VocableError, match="encodes audio died") as caught:
            encode(Computed("__import__('os')._exit(1)"), RATE)()
    assert not isinstance(caught.value, InputError)


def test_they_start_without_torch():
    with encoding("flac", RATE, 64) as encode:
        samples = Computed("[float('torch' in __import__('sys').modules)]")
        assert encode(samples, RATE)() == to_bytes(np.zeros(1), RATE, "flac")


def test_giving_way_waits_before_each_half_and_changes_no_byte():
    waits = []
    with encoding("wav", RATE, 1) as encode:
        content = giving_way(encode, lambda: waits.append(1))(TAKES[1], RATE)
    assert len(waits) == 1
    assert (content(), len(waits)) == (to_bytes(TAKES[1], RATE, "wav"), 2)
