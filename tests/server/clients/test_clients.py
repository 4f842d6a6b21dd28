"""ElevenLabs' SDK, Pipecat and LiveKit as they are published, given only another address."""

import base64
import json
import subprocess
from itertools import accumulate
from pathlib import Path

import jiwer
import numpy as np
import pytest

from tests.engine.helpers import PATIENCE_S
from tests.support.listening import RATE, SENTENCES, spell, transcribe, whisper
from tests.support.paths import ROOT
from tests.support.serving import Server
from vocable.audio.resample import resample

PYTHON = ROOT / ".tools/clients/bin/python"
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="needs .ci/install-clients")

RATES = 24_000, 8_000
REPLY = "Thank you for calling. We have 2500 books in the library. 😊"
STORY = " ".join(sentence["text"] for sentence in SENTENCES)  # about 100 s of speech
SDK_TEXTS = {
    "convert": "Please close the window.",
    "stream": "The doctor told him to rest.",
    "convert_with_timestamps": "We have 25 books.",
    "stream_with_timestamps": "The dog is 12 years old.",
}
LIVEKIT_TEXTS = {"stream": REPLY, "synthesize": "Please close the window."}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Neither Pipecat nor LiveKit sends a seed, and a recogniser mishears some takes."""
    folder = tmp_path_factory.mktemp("clients")
    with Server(folder, "--voice-alias", "alloy=john", key="open-sesame", seed=1) as running:
        with running.request("/v1/audio/speech", {"input": "Hello."}) as response:
            assert response.headers["X-Seed"] == "1"
        yield running


def drive(server, driver, cases):
    """Each case's result, under its name."""
    # Nothing is inherited: no proxy, no real service's key and no telemetry collector.
    environment = {
        "VOCABLE_URL": server.url,
        "VOCABLE_API_KEY": server.key,
        "OTEL_SDK_DISABLED": "true",
        "HF_HUB_OFFLINE": "1",
        "LOGURU_LEVEL": "WARNING",
        "OMP_NUM_THREADS": "1",
    }
    done = subprocess.run(
        [PYTHON, Path(__file__).parent / "drivers" / f"{driver}.py"],
        input=json.dumps(list(cases.values())),
        env=environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.returncode == 0, done.stderr
    return dict(zip(cases, json.loads(done.stdout), strict=True))


def samples_of(audio, rate):
    """From base64 PCM, at the listener's rate."""
    pcm = np.frombuffer(base64.b64decode(audio), "<i2")
    return resample(pcm.astype(np.float32) / 32768, rate, RATE)


def normalise(text):
    return whisper()[0].tokenizer.normalize(text).split()


def hear(audios, rate):
    """Whisper's words. The audios are joined, as it takes as long for a word as for 30 s."""
    pause = np.zeros(RATE // 4, np.float32)
    parts = [part for audio in audios for part in (pause, samples_of(audio, rate))]
    return normalise(transcribe(np.concatenate(parts[1:])))


def assert_understood(texts, heard):
    assert jiwer.wer(" ".join(normalise(" ".join(texts))), " ".join(heard)) <= 0.2, heard


def assert_times_fit(parts, text, samples):
    """The parts, each with a start and an end, spell the text in order across the audio."""
    written, starts, ends = zip(*parts, strict=True)
    assert "".join(written).split() == text.split()
    assert list(starts) == sorted(starts)
    assert all(start <= end for start, end in zip(starts, ends, strict=True))
    assert starts[0] < 0.5
    assert -0.5 < ends[-1] - len(samples) / RATE < 0.05


@pytest.fixture(scope="module")
def sdk(server):
    def speech(method, text, **others):
        return {"method": method, "text": text, "voice_id": "ljspeech", "seed": 1} | others

    cases = {
        (method, rate): speech(method, text, output_format=f"pcm_{rate}")
        for method, text in SDK_TEXTS.items()
        for rate in RATES
    }
    cases |= {method: {"method": method} for method in ("get_all", "search", "models")}
    cases["key"] = speech("convert", "Hello.", key="wrong")
    cases["voice"] = speech("stream", "Hello.", voice_id="nobody")
    cases["format"] = speech("stream_with_timestamps", "Hello.", output_format="pcm_1")
    return drive(server, "elevenlabs_sdk", cases)


@pytest.mark.parametrize("rate", RATES)
def test_the_sdk_is_understood(sdk, rate):
    audios = [sdk[method, rate]["audio"] for method in SDK_TEXTS]
    assert_understood(SDK_TEXTS.values(), hear(audios, rate))


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("method", ["convert_with_timestamps", "stream_with_timestamps"])
def test_the_sdk_gets_each_characters_time(sdk, method, rate):
    result = sdk[method, rate]
    assert_times_fit(result["characters"], SDK_TEXTS[method], samples_of(result["audio"], rate))


def test_the_sdk_lists_voices_and_models(sdk):
    assert {"john", "ljspeech"} <= set(sdk["get_all"]) == set(sdk["search"])
    assert sdk["models"] == {"cosyvoice2": True}


@pytest.mark.parametrize(
    ("fault", "status", "named"),
    [("key", 401, "key"), ("voice", 400, "nobody"), ("format", 400, "output_format")],
)
def test_the_sdk_raises_its_own_errors(sdk, fault, status, named):
    assert sdk[fault]["status"] == status
    assert named in sdk[fault]["body"]


@pytest.fixture(scope="module")
def livekit(server):
    cases = {
        (method, rate): {"method": method, "text": text, "encoding": f"pcm_{rate}"}
        for method, text in LIVEKIT_TEXTS.items()
        for rate in RATES
    }
    cases["mp3"] = {"method": "stream", "text": REPLY}
    cases["voices"] = {"method": "list_voices"}
    cases = {name: case | {"voice_id": "ljspeech"} for name, case in cases.items()}
    return drive(server, "livekit_plugin", cases)


@pytest.mark.parametrize("rate", RATES)
def test_livekit_is_understood(livekit, rate):
    audios = [livekit[method, rate]["audio"] for method in LIVEKIT_TEXTS]
    assert_understood(LIVEKIT_TEXTS.values(), hear(audios, rate))


def test_livekit_is_understood_in_its_default_encoding(livekit):
    result = livekit["mp3"]
    assert_understood([REPLY], hear([result["audio"]], result["rate"]))


@pytest.mark.parametrize("rate", RATES)
def test_livekit_gets_an_aligned_transcript(livekit, rate):
    result = livekit["stream", rate]
    assert_times_fit(result["words"], REPLY, samples_of(result["audio"], rate))


def test_livekit_lists_voices(livekit):
    assert {"john", "ljspeech"} <= set(livekit["voices"])


PIPELINES = [
    ("websocket", 24_000, "token"),
    ("websocket", 8_000, "sentence"),
    ("http", 24_000, "sentence"),
    ("http", 8_000, "sentence"),
    ("openai", 24_000, "sentence"),
]


@pytest.fixture(scope="module")
def pipecat(server):
    cases = {
        (service, rate, aggregation): {
            "service": service,
            "voice": "alloy" if service == "openai" else "ljspeech",
            "rate": rate,
            "aggregation": aggregation,
            "turns": [{"text": REPLY}, {"text": "👍"}],
        }
        for service, rate, aggregation in PIPELINES
    }
    return drive(server, "pipecat_services", cases)


@pytest.mark.parametrize(("service", "rate", "aggregation"), PIPELINES)
def test_pipecat_is_understood_and_records_every_word(pipecat, service, rate, aggregation):
    result = pipecat[service, rate, aggregation]
    assert result["errors"] == []
    assert result["record"] == [REPLY, "👍"]
    reply, emoji = result["audio"]
    assert_understood([REPLY], heard := hear([reply], rate))
    if aggregation == "token":  # the server got the number as " 250" and "0"
        assert "2500" in heard
    assert 0 < len(samples_of(emoji, rate)) < RATE
    assert not samples_of(emoji, rate).any()


def test_pipecats_openai_service_gets_the_aliased_voice(pipecat):
    """Without the alias, alloy is ljspeech, whose pitch is far above john's 130 Hz."""

    def share_below_170_hz(pipeline):
        samples = samples_of(pipecat[pipeline]["audio"][0], RATE)
        power = np.abs(np.fft.rfft(samples)) ** 2
        return power[np.fft.rfftfreq(len(samples), 1 / RATE) < 170].sum() / power.sum()

    assert share_below_170_hz(PIPELINES[-1]) > 3 * share_below_170_hz(PIPELINES[0])


# Pipecat closes a context in the same words when its text ends and when it is interrupted.
INTERRUPTIONS = {
    "after-the-text": {"text": STORY, "interrupt_s": 5},
    "during-the-text": {"text": STORY, "interrupt_s": 2, "unfinished": True},
}


@pytest.fixture(scope="module")
def interrupted(server):
    """One conversation, and how much the server's counters grew in it."""

    def counters():
        server.wait_until_idle()
        return {
            "cancelled": server.metric("vocable_requests_total", status=499),
            "done": server.metric("vocable_requests_total", status=200),
            "audio_s": server.metric("vocable_audio_seconds_total"),
        }

    turns = [*INTERRUPTIONS.values(), {"text": "Go on."}]
    case = {"service": "websocket", "voice": "ljspeech", "rate": RATE, "turns": turns}
    before = counters()
    (result,) = drive(server, "pipecat_services", {"interrupted": case}).values()
    return result | {name: count - before[name] for name, count in counters().items()}


@pytest.mark.parametrize("turn", range(len(INTERRUPTIONS)), ids=INTERRUPTIONS)
def test_pipecats_record_ends_within_a_word_of_what_was_played(interrupted, turn):
    story, recorded = normalise(STORY), normalise(interrupted["record"][turn])
    heard, letters = spell(samples_of(interrupted["audio"][turn], RATE)), " ".join(story)
    # The beginning of the story that is closest to what was heard, which may end within a word.
    played = min(accumulate(letters), key=lambda beginning: jiwer.cer(heard, beginning))
    assert recorded == story[: len(recorded)]
    assert abs(len(recorded) - len(played.split())) <= 1, (recorded, heard)


def test_an_interruption_stops_the_servers_work_and_the_conversation_goes_on(interrupted):
    assert interrupted["errors"] == []
    assert (interrupted["cancelled"], interrupted["done"]) == (2, 1)
    assert interrupted["audio_s"] < 90  # less than one of the two stories
    assert interrupted["record"][-1] == "Go on."
