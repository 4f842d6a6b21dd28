"""What tuning on a new voice gains and costs, and what the speech tokenizer keeps of that voice.

python -m benchmarks.tuning judge READINGS MODEL...
python -m benchmarks.tuning probe CLIPS...
python -m benchmarks.tuning hour MODEL [OPTION...]

READINGS has a folder for each voice, in which it reads the same new sentences: `cori/1.wav` with
`cori/1.txt`. The models were tuned on one of them, and the others are mini's own.

`hour` times `vocable tune` with those options on an hour of generated clips, from files to folder.
"""

import argparse
import json
import string
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from tests.support.likeness import distance_db
from tests.support.paths import MINI
from vocable import Engine, Request
from vocable.audio.decode import decode
from vocable.audio.encode import save
from vocable.corpus.scoring.sounds import read_speech
from vocable.corpus.scoring.wording import read_aloud, units
from vocable.models.judges.error_rate import align, count, pooled
from vocable.models.judges.whisper import Whisper
from vocable.models.voice.extractor import FeatureExtractor
from vocable.voices.bundled import Bundle
from vocable.voices.names import BUILT_IN
from vocable.voices.voice import named_voice

LETTERS = "_ '" + string.ascii_lowercase  # the first is CTC's blank
PROBE_STEPS, PROBE_HELD_OUT = 1200, 40
HOUR_S, CLIP_S, WORDS_PER_S = 3600, (2, 15), 3
# Each is one token in the stand-in's vocabulary, as most words are in the release's.
WORDS = "quick brown fox jumps over the lazy dog and then it rests in shade of an old tree"


def read(folder: Path) -> tuple[list[str], list[Path]]:
    paths = sorted(folder.glob("*.wav"))
    return [path.with_suffix(".txt").read_text() for path in paths], paths


def waves_of(paths: list[Path]) -> list[np.ndarray]:
    return [read_speech(path).at(16_000) for path in paths]


def words_of(text: str) -> list[str]:
    return units(read_aloud(text, "en", None), "en")


def error_rate(texts: list, heard: list) -> float:
    return round(pooled(count(align(*pair)) for pair in zip(texts, heard, strict=True)).rate, 4)


def judge(readings: Path, models: list[str]) -> None:
    """The takes are kept beside the readings, for other judges."""
    whisper = Whisper(torch.device("cpu"), "openai/whisper-base")
    new = named_voice(None, Bundle.of(models[0]))
    texts = read(readings / new.name)[0]
    real = {name: waves_of(read(readings / name)[1]) for name in (new.name, *BUILT_IN)}

    def show(title: str, waves: list[np.ndarray]) -> None:
        heard = whisper.transcribe_all(waves, ["en"] * len(waves))
        found = {"error_rate": error_rate([*map(words_of, texts)], [*map(words_of, heard)])}
        # Against other sentences, or a reading would be at no distance from itself.
        found |= {
            f"db_from_{n}": round(distance_db(waves[::2], w[1::2]), 2) for n, w in real.items()
        }
        print(json.dumps({"speech": title, **found}), flush=True)

    def keep(title: str, speeches: list) -> None:
        (folder := readings.with_name("takes") / title).mkdir(parents=True, exist_ok=True)
        for number, speech in enumerate(speeches):
            save(folder / f"{number:04}.wav", speech.samples, speech.sample_rate)
        show(title, waves_of(sorted(folder.iterdir())))

    for name, waves in real.items():
        show(f"{name}'s readings", waves)
    for model in "mini", *models:
        with Engine.load(model, device="cpu") as engine:
            for name, voice in {new.name: new, **{name: name for name in BUILT_IN}}.items():
                requests = [Request(text, voice, seed=0) for text in texts]
                keep(f"{Path(model).name} as {name}", [*engine.speak_many(requests)])
            # The best that a language model could do: the tokens of the readings themselves.
            name, voice = (BUILT_IN[0],) * 2 if model == "mini" else (new.name, new)
            if model in ("mini", models[0]):
                paths = read(readings / name)[1]
                keep(f"{name}'s own tokens", [engine.convert(one, voice, seed=0) for one in paths])


def probe(folder: Path) -> None:
    """The letters that a small recogniser gets wrong, when it hears only the tokens' digits."""
    texts, paths = read(folder)
    extractor = FeatureExtractor("mini", "cpu")
    tokens = [torch.tensor(extractor([wave])[0][0]).long() for wave in waves_of(paths)]
    digits = [(one[:, None] // 3 ** torch.arange(8) % 3 - 1).float() for one in tokens]
    spelt = [[c for c in " ".join(words_of(text)) if c in LETTERS] for text in texts]
    labels = [torch.tensor([LETTERS.index(letter) for letter in one]) for one in spelt]
    torch.manual_seed(0)
    layers = [(nn.Conv1d(n, 96, 5, padding=2), nn.GELU(), nn.Dropout(0.1)) for n in (8, 96, 96)]
    network = nn.Sequential(*sum(layers, ()), nn.ConvTranspose1d(96, len(LETTERS), 2, 2))
    adam = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, 5e-3, PROBE_STEPS)
    for _ in range(PROBE_STEPS):
        rows = torch.randint(PROBE_HELD_OUT, len(paths), [8]).tolist()
        scores = network(pad_sequence([digits[i] for i in rows]).permute(1, 2, 0)).log_softmax(1)
        wanted = [labels[i] for i in rows]
        lengths = [2 * len(digits[i]) for i in rows], [len(one) for one in wanted]
        adam.zero_grad()
        nn.functional.ctc_loss(scores.permute(2, 0, 1), torch.cat(wanted), *lengths).backward()
        adam.step()
        schedule.step()
    best = [network.eval()(one.T).argmax(0).unique_consecutive() for one in digits[:PROBE_HELD_OUT]]
    heard, right = (
        [[str(i) for i in one.tolist() if i] for one in side] for side in (best, labels)
    )
    rate = error_rate(right[:PROBE_HELD_OUT], heard)
    print(json.dumps({"clips": folder.name, "letter_error_rate": rate}), flush=True)


def write_hour(folder: Path) -> int:
    """Stretches of one recording, with random words. Returns their number."""
    (samples, rate), random = decode(MINI / "prompts" / "john.wav"), np.random.default_rng(0)
    count, total_s = 0, 0.0
    while total_s < HOUR_S:
        duration_s, turned = random.uniform(*CLIP_S), np.roll(samples, random.integers(rate * 5))
        save(folder / f"{count}.wav", np.resize(turned, round(duration_s * rate)), rate)
        words = random.choice(WORDS.split(), round(duration_s * WORDS_PER_S))
        (folder / f"{count}.txt").write_text(f"The {' '.join(words)}.")
        count, total_s = count + 1, total_s + duration_s
    return count


def hour(model: str, *options: str) -> None:
    """Each of the run's lines is shown with its time."""
    with TemporaryDirectory() as scratch:
        clips, out = Path(scratch, "john"), Path(scratch, "model")
        clips.mkdir()
        count, started_at = write_hour(clips), time.perf_counter()
        given = "tune", str(clips), f"--output-dir={out}", f"--model={model}", *options
        with subprocess.Popen(
            [sys.executable, "-m", "vocable", *given], stderr=subprocess.PIPE, text=True
        ) as run:
            for line in run.stderr or ():
                print(f"{time.perf_counter() - started_at:6.1f} s  {line}", end="", flush=True)
        wall_s = round(time.perf_counter() - started_at, 1)
        print(json.dumps({"clips": count, "wall_s": wall_s, "has_folder": out.exists()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["judge", "probe", "hour"])
    parser.add_argument("names", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if not given.names:
        parser.error("a folder or a model must follow the command")
    if given.command == "judge":
        judge(Path(given.names[0]), given.names[1:])
    elif given.command == "hour":
        hour(*given.names)
    else:
        for name in given.names:
            probe(Path(name))


if __name__ == "__main__":
    main()
