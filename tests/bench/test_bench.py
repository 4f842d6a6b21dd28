import json
import re

import numpy as np
import pytest

from vocable import Chunk, Engine
from vocable.audio.decode import decode
from vocable.bench.distill.clips import write_clips
from vocable.bench.timing import time_stream
from vocable.bench.workload import Workload, duration_s, read_rows
from vocable.cli import main
from vocable.text.options import TextOptions
from vocable.text.split.pieces import Flushed, StreamSplitter


def test_the_workload_is_the_published_one():
    rows, random = read_rows(), np.random.RandomState(0)
    sizes = [(random.randint(75, 151), random.randint(75, 251)) for _ in range(512)]
    assert [(row.prompt_speech_tokens, row.speech_tokens) for row in rows] == sizes
    assert duration_s(rows) == 3360.88


def test_each_request_has_its_rows_token_counts():
    with Engine.load("mini", device="cpu") as engine:
        load = Workload(engine._client.info.prompts.count_tokens)
        for row in load.rows:
            request = load.request(row, load.voice(row))
            (segment,) = engine._client.preprocessor(request).split(request.text)
            assert len(segment.source.ids) == row.prompt_text_tokens + row.text_tokens + 2
            assert segment.source.continues_voice
            assert segment.text == request.text


@pytest.mark.parametrize("pieces", [r"\w+|\S", r"\w{1,3}|\S"])
def test_the_sentences_differ_and_are_the_same_in_every_run_with_any_tokenizer(pieces):
    def count(text):
        return len(re.findall(pieces, text))

    load = Workload(count)
    transcripts = [load.voice(row).transcript for row in load.rows]
    assert len({*load.texts}) == len({*transcripts}) == 512
    assert [*map(count, load.texts)] == [row.text_tokens for row in load.rows]
    assert [*map(count, transcripts)] == [row.prompt_text_tokens for row in load.rows]
    assert Workload(count).texts == load.texts
    for text in load.texts:  # as a socket reads them
        passages = StreamSplitter(TextOptions()).add(Flushed(f"{text} "))
        assert [passage.text for passage in passages] == [text]


def test_distillations_clips_all_differ(tmp_path):
    lengths = write_clips(tmp_path / "audio", 6, np.random.default_rng(0))
    waves = [decode(tmp_path / f"audio/{index}.flac")[0] for index in range(6)]
    assert [*map(len, waves)] == lengths.tolist()
    assert len({*lengths}) == len({wave[:1000].tobytes() for wave in waves}) == 6


@pytest.mark.parametrize(
    ("times", "first_audio_s", "ran_dry"),
    [([0, 1, 2, 2.5], 2, False), ([0, 1, 2, 2.7], 2, True)],
)
def test_playback_starts_once_there_is_enough_to_hear(times, first_audio_s, ran_dry):
    chunk = Chunk(samples=np.zeros(3), sample_rate=10, seed=0, segment=0)
    heard = time_stream(lambda: [chunk] * 3, iter(times).__next__)
    assert heard == (first_audio_s, pytest.approx(0.9), ran_dry)


def test_the_command_reports_each_figure(capsys, monkeypatch):
    # The row is spoken a dozen times. The tests above hold the real rows and their requests.
    short = [row._replace(prompt_speech_tokens=30, speech_tokens=41) for row in read_rows()]
    monkeypatch.setattr("vocable.bench.workload.read_rows", lambda: short)
    names = ["offline", "stages", "files", "single", "first-audio", "new-voice", "streams"]
    names += ["files-mp3", "one-voice", "many-voices"]
    assert (
        main(["bench", *names, "--model", "mini", "--device", "cpu", "--rows", "1", "--json"]) == 0
    )
    found = json.loads(capsys.readouterr().out)
    keys = ["offline_x", "files_x", "single_x", "first_audio_ms", "first_audio_new_voice_ms"]
    keys += ["files_mp3_x"]
    assert all(found[key] > 0 for key in [*keys, "streams_64_x", "one_voice_x", "many_voices_x"])
    assert set(found["stages_s"]) == {"lm", "flow", "vocoder"}
    assert found["audio_s"] == 41 / 25


def test_an_unknown_benchmark_is_refused(capsys):
    assert main(["bench", "fastest"]) == 2
    assert "choose from offline" in capsys.readouterr().err
