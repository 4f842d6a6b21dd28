"""`vocable bench --url`, against a real server and a mock."""

import asyncio
import base64
import json
import socket
import subprocess
import sys

import pytest
from aiohttp import web

from tests.bench.remote.mock import Mock
from tests.support.serving import Server
from vocable import Engine
from vocable.bench.remote.published import installed
from vocable.bench.remote.target import Target
from vocable.bench.workload import Workload
from vocable.cli import main
from vocable.models.checkpoint.folder import MINI
from vocable.voices.clips import trimmed_clip

CLIP = str(MINI / "prompts/john.wav")
PROTOCOLS = {
    "openai": "http",
    "elevenlabs": "http",
    "triton-http": "http",
    "triton-grpc": "grpc",
    "triton-grpc-stream": "grpc",
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), key="sesame") as running:
        yield running


@pytest.fixture
def nobody():
    """An address of our own at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def bench(capsys, url, *options):
    """The exit status, the figures and the messages."""
    status = main(["bench", "--url", url, "--json", *map(str, options)])
    printed = capsys.readouterr()
    return status, json.loads(printed.out or "{}"), printed.err


def bench_mock(capsys, mock, *options):
    async def both():
        async with mock.serving() as url:
            return await asyncio.to_thread(bench, capsys, f"{url}/v1/", *options)

    return asyncio.run(both())


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_counts_the_audio_that_the_server_made(capsys, server, protocol):
    url, options = getattr(server, PROTOCOLS[protocol]), ["--protocol", protocol]
    status, _, told = bench(capsys, url, *options, "--api-key", "wrong")
    assert (status, "The API key is missing or wrong" in told) == (1, True)

    clip = ["--reference", CLIP, "--reference-text", "Hello."]
    options += [
        "--api-key",
        server.key,
        *(["--voice", "john"] if protocol == "elevenlabs" else clip),
    ]
    before_s = server.metric("vocable_audio_seconds_total")
    status, found, _ = bench(capsys, url, *options, "--rate", 1, "--seconds", 0.1)
    made_s = server.metric("vocable_audio_seconds_total") - before_s
    assert (status, found["requests"], found["failures"]) == (0, 1, 0)
    assert 0.3 * made_s < found["audio_s"] < 0.8 * made_s  # the rest is the first, untimed request


def test_a_stream_that_is_refused_before_it_is_sent_keeps_the_reason(capsys, server):
    options = "--protocol", "triton-grpc-stream", "--api-key", "wrong"
    told = {bench(capsys, server.grpc, *options)[2] for _ in range(100)}  # it is a race
    assert [one for one in told if "The API key is missing or wrong" not in one] == []


def test_the_workloads_voices_suit_the_real_server_and_are_removed(capsys, server):
    options = "first-audio", "--protocol", "elevenlabs", "--rows", 1, "--api-key", server.key
    status, found, _ = bench(capsys, server.url, *options)
    assert (status, set(found)) == (0, {"first_audio_ms", "first_audio_dry"})
    assert not list((server.home / "voices").iterdir())


def test_the_published_workload_crosses_the_wire(capsys):
    mock = Mock(delay_s=0.02)
    _, found, _ = bench_mock(capsys, mock, "first-audio")
    assert found["first_audio_ms"] >= 20
    with Engine.load("mini", device="cpu") as engine:
        load = Workload(engine._client.info.prompts.count_tokens)
    for row, voice in zip(load.rows[:16], mock.added, strict=True):
        clip = trimmed_clip(base64.b64decode(voice["ref_audio"].partition(",")[2]))
        assert clip.duration_s == row.prompt_speech_tokens / 25
        assert voice["ref_text"] == load.saved[row.id].transcript
    for row, fields in zip(load.rows[:32], mock.asked[-32:], strict=True):
        assert fields["input"] == load.texts[row.id]
        assert fields["min_tokens"] == fields["max_tokens"] == row.speech_tokens
        assert fields["voice"] == mock.added[row.id % 16]["name"]
    assert not mock.voices


def test_a_load_that_does_not_hold_fails_the_command(capsys):
    options = "streaming", "--load", 100, "--seconds", 0.2

    class Slow(Mock):
        async def speak(self, request):
            self.delay_s = 0.31 * (len(self.asked) >= 16)
            return await super().speak(request)

    status, found, told = bench_mock(capsys, Slow(), *options)
    assert (status, found["streaming_x"]) == (1, 0)
    assert told.startswith("failed: 100x")


def test_an_interrupted_run_removes_its_voices():
    async def interrupt(mock):
        async with mock.serving() as url:
            run = asyncio.create_task(installed(Target(url)).__aenter__())
            while not mock.asked:
                await asyncio.sleep(0.01)
            run.cancel()
            await asyncio.wait([run])

    asyncio.run(interrupt(mock := Mock(delay_s=0.2)))
    assert (len(mock.added), mock.voices) == (16, set())


def test_a_foreign_server_gets_only_openais_fields_and_exact_sums(capsys):
    options = "--rate", 100, "--seconds", 0.5, "--voice", "zoe", "--model", "theirs"
    status, found, _ = bench_mock(capsys, mock := Mock(), *options)
    assert (status, found["requests"], found["audio_s"]) == (0, 50, 300)
    usual = {"model": "theirs", "voice": "zoe", "response_format": "pcm"}
    assert all(fields == usual | {"input": fields["input"]} for fields in mock.asked)


async def broken_off(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(bytes(4800))
    request.transport.close()
    return response


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"status": 429, "text": '{"error": {"message": "Busy."}}'}, "HTTP 429: Busy."),
        ({"status": 502, "text": "\x1b[2J\n[]"}, "HTTP 502: [2J []"),
        ({"status": 307, "headers": {"Location": "/v1/audio/speech"}}, "HTTP 307"),
        ({"body": b"ID3", "content_type": "audio/mpeg"}, "The answer is audio/mpeg, not PCM."),
        ({"body": b""}, "The answer holds no audio."),
        (None, "ClientPayloadError"),
    ],
)
def test_a_bad_answer_is_a_failure_and_adds_no_audio(capsys, answer, reason):
    class Failing(Mock):
        async def speak(self, request):
            if not self.asked:
                return await super().speak(request)
            return web.Response(**answer) if answer else await broken_off(request)

    status, found, _ = bench_mock(capsys, Failing(), "--rate", 30, "--seconds", 0.1)
    assert (status, found["failures"], found["x"], found["total_p50_ms"]) == (1, 3, 0, None)
    assert all(told.startswith(reason) for told in found["reasons"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_absent_server_is_reported_in_one_line(capsys, nobody, protocol):
    status, _, told = bench(capsys, nobody, "--protocol", protocol)
    assert (status, told.count("\n"), "connect" in told) == (1, 1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--callers 2 --rate 1", "either --callers or --rate"),
        ("--callers 0", "--callers must be"),
        ("--rate nan", "--rate must be"),
        ("--seconds inf", "--seconds must be"),
        ("--protocol smoke", "choose from openai"),
        ("--protocol triton-grpc --voice john", "takes no voice by name"),
        ("--reference-text Hello", "needs --reference"),
        ("--reference missing.wav", "missing.wav"),
        ("--api-key clé", "printable ASCII"),
        ("--device cpu", "--device has no meaning"),
        ("--load 3", "--load has no meaning"),
        ("streaming --rate 3", "--rate has no meaning"),
        ("streaming --load 0", "--load must be"),
        ("offline", "choose first-audio or streaming"),
    ],
)
def test_bad_options_are_refused(capsys, nobody, options, message):
    status, _, told = bench(capsys, nobody, *options.split())
    assert (status, message in told) == (2, True)


@pytest.mark.parametrize("url", ["", "ftp://{}", "http://", "{}x", "[{}", "me:pw@{}", "{}/?a"])
def test_a_bad_address_is_refused(capsys, nobody, url):
    status, _, told = bench(capsys, url.format(nobody))
    assert (status, "--url must look like" in told) == (2, True)


@pytest.mark.parametrize("options", [["streaming"], ["--callers", "2"]])
def test_there_is_no_default_address(capsys, options):
    assert main(["bench", *options]) == 2
    assert "--url" in capsys.readouterr().err


def test_the_client_does_without_torch():
    code = "import sys; from vocable.bench.remote import ordinary, published; "
    code += "sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
