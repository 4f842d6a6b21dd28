"""The benchmarks of an engine in this process, each a function that returns its figures."""

import statistics
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from vocable.bench.corpus import corpus_job
from vocable.bench.timing import StreamTiming, first_audio_ms, num_dry, time_stream
from vocable.bench.workload import CLIP_RATE, ONE_CLIENT_ROWS, Figures, Row, Workload, duration_s
from vocable.corpus.encoders import encoding
from vocable.corpus.recordings import read_prompt
from vocable.corpus.synthesis import Pacing
from vocable.engine.frontend.many import raising
from vocable.engine.local import LocalClient
from vocable.engine.request import Request
from vocable.engine.speech import Chunk, Speech
from vocable.errors import SynthesisError
from vocable.jobs.readers import Readers
from vocable.models.constants import SAMPLE_RATE
from vocable.voices.voice import open_voice

_NUM_RUNS = 3
_NEW_CLIP_S = 5
_MANY_VOICES = 100
_LOADS = (1, 4, 16, 32, 64, 128, 256)


def _times_real_time(durations_s: Iterable[float], rows: list[Row]) -> float:
    """The work must not begin until `durations_s` is read."""
    started_at = time.perf_counter()
    made_s = sum(durations_s)
    elapsed_s = time.perf_counter() - started_at
    if abs(made_s - duration_s(rows)) > 0.01:
        raise SynthesisError(f"The benchmark made {made_s} s of audio, not {duration_s(rows)} s.")
    return round(made_s / elapsed_s, 2)


def _durations_s(speeches: Iterable[Speech]) -> Iterator[float]:
    return (speech.duration_s for speech in speeches)


def offline(engine: LocalClient, workload: Workload, rows: list[Row]) -> Figures:
    runs = []
    for _ in range(_NUM_RUNS):
        requests = workload.in_new_voices(rows)
        runs.append(_times_real_time(_durations_s(raising(engine.speak_many(requests))), rows))
    return {"offline_x": statistics.median(runs), "offline_runs_x": runs}


def files(engine: LocalClient, workload: Workload, rows: list[Row], format: str = "wav") -> Figures:
    """A job starts its processes while it loads the model, so neither is timed."""
    key, runs = "files" if format == "wav" else f"files_{format}", []
    with (
        closing(Readers(read_prompt, Pacing().num_readers, len(rows))) as readers,
        encoding(format, SAMPLE_RATE, len(rows)) as encode,
    ):
        for _ in range(_NUM_RUNS):
            with TemporaryDirectory() as folder:
                job = corpus_job(engine, readers, encode, format, workload, rows, Path(folder))
                runs.append(_times_real_time(job, rows))
    return {f"{key}_x": statistics.median(runs), f"{key}_runs_x": runs}


def one_voice(engine: LocalClient, workload: Workload, rows: list[Row]) -> Figures:
    """A book's case. Each run has a new voice, so a prefix is filled within its time."""
    runs = []
    for _ in range(_NUM_RUNS):
        voice = workload.long_voice()
        speeches = raising(engine.speak_many([workload.request(row, voice) for row in rows]))
        runs.append(_times_real_time(_durations_s(speeches), rows))
    return {"one_voice_x": statistics.median(runs), "one_voice_runs_x": runs}


def single(engine: LocalClient, workload: Workload, rows: list[Row]) -> Figures:
    rows = rows[:ONE_CLIENT_ROWS]
    requests = workload.in_new_voices(rows)
    return {"single_x": _times_real_time(_durations_s(map(engine.speak, requests)), rows)}


def first_audio(engine: LocalClient, workload: Workload, rows: list[Row]) -> Figures:
    requests = workload.in_saved_voices(rows[:ONE_CLIENT_ROWS])
    _cache_saved_voices(engine, workload, rows)
    timings = [time_stream(partial(engine.stream, request)) for request in requests]
    return {"first_audio_ms": first_audio_ms(timings, 50), "first_audio_dry": num_dry(timings)}


def new_voice(engine: LocalClient, workload: Workload, rows: list[Row]) -> Figures:
    def stream(row: Row, clip: np.ndarray, transcript: str) -> Iterator[Chunk]:
        return engine.stream(workload.request(row, open_voice((clip, CLIP_RATE), transcript)))

    timings = [
        time_stream(
            partial(stream, row, workload.clip(_NEW_CLIP_S), workload.text(row.prompt_text_tokens))
        )
        for row in rows[:ONE_CLIENT_ROWS]
    ]
    median_ms = first_audio_ms(timings, 50)
    return {"first_audio_new_voice_ms": median_ms, "new_voice_dry": num_dry(timings)}


def streams(engine: LocalClient, workload: Workload, rows: list[Row]) -> Figures:
    _cache_saved_voices(engine, workload, rows)
    found = _closed_loop(engine, workload.in_saved_voices(rows), 64)
    return {"streams_64_x": found["x"], "streams_64": found}


def few_streams(engine: LocalClient, workload: Workload, rows: list[Row]) -> Figures:
    _cache_saved_voices(engine, workload, rows)
    return {"streams_16": _closed_loop(engine, workload.in_saved_voices(rows[:128]), 16)}


def many_voices(engine: LocalClient, workload: Workload, rows: list[Row]) -> Figures:
    voices = [workload.long_voice(f"voice-{number}") for number in range(_MANY_VOICES)]
    drawn = np.random.default_rng(0).integers(len(voices), size=len(rows))
    requests = [workload.request(row, voices[i]) for row, i in zip(rows, drawn, strict=True)]
    found = _closed_loop(engine, requests, 32)
    return {"many_voices_x": found["x"], "many_voices": found}


def loads(engine: LocalClient, workload: Workload, rows: list[Row]) -> Figures:
    _cache_saved_voices(engine, workload, rows)
    curve = [_closed_loop(engine, workload.in_saved_voices(rows[: 12 + 4 * n]), n) for n in _LOADS]
    return {"loads": curve}


def beside_corpus(engine: LocalClient, workload: Workload, rows: list[Row]) -> Figures:
    """16 callers stream while the same engine speaks the workload over and over."""
    _cache_saved_voices(engine, workload, rows)
    corpus, stop = workload.in_new_voices(rows), threading.Event()

    def speak_corpus() -> float:
        made_s, started_at = 0.0, time.perf_counter()
        with closing(raising(engine.speak_many(cycle(corpus)))) as speeches:
            while not stop.is_set():
                made_s += next(speeches).duration_s
        return made_s / (time.perf_counter() - started_at)

    with ThreadPoolExecutor(1) as pool:
        corpus_x = pool.submit(speak_corpus)
        try:
            found = _closed_loop(engine, workload.in_saved_voices(rows[:128]), 16, pause_s=0.5)
        finally:
            stop.set()
        return {"beside_corpus": found | {"corpus_x": round(corpus_x.result(), 2)}}


def _cache_saved_voices(engine: LocalClient, workload: Workload, rows: list[Row]) -> None:
    for voice in workload.saved[: len(rows)]:
        list(engine.stream(workload.request(rows[-1]._replace(speech_tokens=5), voice)))


def _closed_loop(
    engine: LocalClient, requests: Sequence[Request], num_callers: int, pause_s: float = 0.0
) -> Figures:
    def call(request: Request) -> StreamTiming:
        time.sleep(pause_s)
        return time_stream(partial(engine.stream, request))

    started_at = time.perf_counter()
    with ThreadPoolExecutor(num_callers) as pool:
        timings = list(pool.map(call, requests))
    elapsed_s = time.perf_counter() - started_at
    return {
        "callers": num_callers,
        "requests": len(requests),
        "x": round(sum(one.duration_s for one in timings) / elapsed_s, 2),
        "first_audio_p50_ms": first_audio_ms(timings, 50),
        "first_audio_p90_ms": first_audio_ms(timings, 90),
        "dry": num_dry(timings),
    }
