"""Real recordings serve as prompts, however they were saved."""

import json

import av
import numpy as np
import pytest

from tests.engine.helpers import exactly
from tests.support.paths import external
from vocable import Request
from vocable.audio.decode import decode


def save_again(source, path, codec, rate, layout):
    samples, own_rate = decode(source, max_duration_s=30)
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = own_rate, 0
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.mark.parametrize(
    "form",
    [
        pytest.param(None, id="as-published"),
        pytest.param(("wav", "pcm_s16le", 44_100, "stereo"), id="stereo"),
        pytest.param(("wav", "pcm_s16le", 8_000, "mono"), id="8-kHz"),
        pytest.param(("wav", "pcm_s24le", 48_000, "mono"), id="48-kHz"),
        pytest.param(("mp3", "libmp3lame", 44_100, "mono"), id="mp3"),
        pytest.param(("m4a", "aac", 44_100, "stereo"), id="m4a"),
    ],
)
def test_every_clip_gives_speech(mini, tmp_path, form):
    folder, requests = external("voices"), []
    for line in (folder / "voices.jsonl").read_text(encoding="utf-8").splitlines():
        entry = json.loads(line)
        path = folder / entry["file"]
        if form:
            path = save_again(path, tmp_path / f"{path.stem}.{form[0]}", *form[1:])
        voice = mini.voice(path, entry["text"])
        assert voice._source.duration_s == pytest.approx(entry["seconds"], abs=0.1)
        requests.append(Request("Good morning to you all.", voice, seed=0, sampling=exactly(35)))
    levels = [np.std(speech.samples) for speech in mini.speak_many(requests)]
    assert len(levels) == len(list(folder.glob("*.flac")))
    assert min(levels) > 0.01
