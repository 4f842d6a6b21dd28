"""Whether codes help a small student, on strings of real recorded digits.

python -m benchmarks.digits RECORDINGS WORK [--device cuda] [--jobs 9] [--codes-only]

RECORDINGS is that folder of the Free Spoken Digit Dataset (Jackson et al., CC BY-SA 4.0). Whatever
WORK already holds is not done again, so the students can be trained on a machine without the
teacher, with WORK at the same path. The result is printed as JSON.
"""

import argparse
import gzip
import json
import shutil
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import h5py
import numpy as np

from vocable import distill
from vocable.audio.decode import decode
from vocable.audio.encode import save
from vocable.audio.resample import resample

TEACHER, LAYER, SCALE = "facebook/wav2vec2-base-960h", 9, 0.1
STEPS, BATCH_S = 1500, 30
VOCAB_SIZE = 2  # letters; with a piece for each digit, the student drops repeated ones
FOLDS, ARMS, SHARES = range(3), ("none", "true", "shuffled"), (100, 10)
NAMES = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
RATE, CUTS, RESAMPLES = 16_000, "cuts.jsonl.gz", 10_000


def write_strings(recordings: Path, folder: Path) -> None:
    """Each recording goes into one string of 3 to 7 by its speaker, with short gaps."""
    random, by_speaker = np.random.default_rng(0), defaultdict(list)
    for path in sorted(recordings.glob("*_*_*.wav")):
        by_speaker[path.name.split("_")[1]].append(path)
    if len(by_speaker) != 2 * len(FOLDS):
        sys.exit(f"{recordings} must hold six speakers' files, named like 0_george_0.wav.")
    for number, (speaker, paths) in enumerate(sorted(by_speaker.items())):
        (own := folder / f"fold-{number // 2}").mkdir(parents=True, exist_ok=True)
        random.shuffle(paths)
        while paths:
            count = len(paths) if len(paths) <= 7 else random.integers(3, min(8, len(paths) - 2))
            chosen, paths, parts = paths[:count], paths[count:], []
            for path in chosen:
                parts += [np.zeros(random.integers(800, 3200)), resample(*decode(path), RATE)]
            wave = np.concatenate([*parts, np.zeros(RATE // 5)])
            wave += random.normal(0, 1e-4, len(wave))  # no recording has digital silence
            name = own / f"{speaker}-{len(paths):03}"
            save(name.with_suffix(".wav"), wave.astype(np.float32), RATE)
            name.with_suffix(".txt").write_text(" ".join(NAMES[int(p.name[0])] for p in chosen))


def write_noises(folder: Path) -> None:
    """In place of the recipe's MUSAN: hiss from white to brown, at the recordings' 8 kHz."""
    random = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    for number, slope in enumerate(np.linspace(0, 1, 8)):
        spectrum = np.fft.rfft(random.normal(size=2 * RATE))
        wave = np.fft.irfft(spectrum * np.maximum(np.arange(len(spectrum)), 400.0) ** -slope)
        wave = resample((0.05 * wave / wave.std()).astype(np.float32), RATE // 2, RATE)
        save(folder / f"{number}.wav", wave, RATE)


def file_of(cut: dict) -> str:
    return cut["recording"]["sources"][0]["source"]


def write_arm(codes: Path, folder: Path, arm: str, share: int) -> Path:
    """Every arm keeps the same transcripts. Shuffling moves frames all over the training set."""
    cuts = [json.loads(line) for line in gzip.decompress((codes / CUTS).read_bytes()).splitlines()]
    random = np.random.default_rng(0)
    files = sorted({file_of(cut) for cut in cuts})  # speed copies go with their original
    labelled = set(random.permutation(files)[: round(len(files) * share / 100)])
    for cut in cuts:
        if file_of(cut) not in labelled:
            del cut["supervisions"][0]["text"]
    folder.mkdir(parents=True, exist_ok=True)
    if arm == "shuffled":
        arrays, found = [cut["custom"]["codebook_indexes"]["array"] for cut in cuts], []
        for array in arrays:
            with h5py.File(array["storage_path"]) as file:
                found.append(file[array["storage_key"]][()])
        frames = random.permutation(np.concatenate(found))
        parts = np.split(frames, np.cumsum([len(one) for one in found])[:-1])
        with h5py.File(path := folder / "shuffled.h5", "w") as file:
            file.attrs["quantizer_id"] = cuts[0]["custom"]["quantizer_id"]
            for array, part in zip(arrays, parts, strict=True):
                file[array["storage_key"]], array["storage_path"] = part, str(path)
    (folder / "cuts.jsonl").write_text("".join(f"{json.dumps(cut)}\n" for cut in cuts))
    return folder / "cuts.jsonl"


def make_codes(work: Path, device: str | None, fold: int) -> None:
    """The fold's two speakers are tested. Neither the student nor the quantizer hears them."""
    known = [work / f"strings/fold-{other}" for other in FOLDS if other != fold]
    if not ((codes := work / f"codes-{fold}") / CUTS).exists():
        distill.codes(known, codes, teacher=TEACHER, layer=LAYER, speed_copies=True, device=device)


def run_arm(work: Path, device: str | None, share: int, fold: int, arm: str) -> None:
    if (report := (folder := work / f"{share}-{fold}-{arm}") / "report.jsonl").exists():
        return
    trained = distill.train(
        write_arm(work / f"codes-{fold}", folder, arm, share),
        folder,
        size="small",
        steps=STEPS,
        vocab_size=VOCAB_SIZE,
        max_duration=BATCH_S,
        codebook_loss_scale=0 if arm == "none" else SCALE,
        noise=work / "noises",
        keep=10,
        num_workers=0,
        device=device,
    )
    found = distill.decode(folder, work / f"strings/fold-{fold}", report=report, device=device)
    print(f"{folder.name}: {found.word_error_rate:.2%} {trained}", file=sys.stderr)


def compare(work: Path, share: int, folds: list[int]) -> dict:
    """Error rates in percent with 95% intervals, from resampling the same strings for all arms."""
    rows = {
        arm: [
            json.loads(line)
            for fold in folds
            for line in (work / f"{share}-{fold}-{arm}/report.jsonl").read_text().splitlines()
        ]
        for arm in ARMS
    }
    words = np.array([row["words"] for row in rows["none"]])
    errors = {arm: np.array([row["errors"] for row in rows[arm]]) for arm in ARMS}
    errors |= {f"true_minus_{arm}": errors["true"] - errors[arm] for arm in ("none", "shuffled")}
    drawn = np.random.default_rng(0).integers(len(words), size=(RESAMPLES, len(words)))

    def rate(counts: np.ndarray) -> dict:
        interval = np.percentile(100 * counts[drawn].sum(1) / words[drawn].sum(1), [2.5, 97.5])
        wer = round(100 * counts.sum() / words.sum(), 1)
        return {"wer": wer, "interval": interval.round(1).tolist()}

    return {"strings": len(words), "words": int(words.sum())} | {
        name: rate(counts) for name, counts in errors.items()
    }


def summarise(work: Path) -> dict:
    found = {"teacher": TEACHER, "layer": LAYER, "codebook_loss_scale": SCALE}
    found |= {"steps": STEPS, "max_duration": BATCH_S, "vocab_size": VOCAB_SIZE}
    groups = {f"fold_{fold}": [fold] for fold in FOLDS} | {"all": list(FOLDS)}
    for share in SHARES:
        own = {name: compare(work, share, folds) for name, folds in groups.items()}
        wins = [one["true"]["wer"] < one[arm]["wer"] for one in own.values() for arm in ARMS[::2]]
        found[f"transcripts_{share}"] = own | {"true_codes_win_everywhere": bool(all(wins))}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    parser.add_argument("--codes-only", action="store_true")
    parser.add_argument("--device")
    given = parser.parse_args()
    if not ((work := given.work.absolute()) / "strings").exists():
        shutil.rmtree(work / "unfinished", ignore_errors=True)
        write_strings(given.recordings, work / "unfinished")
        (work / "unfinished").rename(work / "strings")
    write_noises(work / "noises")
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        list(pool.map(partial(make_codes, work, given.device), FOLDS))
        if given.codes_only:
            return
        runs = zip(*product(SHARES, FOLDS, ARMS), strict=True)
        list(pool.map(partial(run_arm, work, given.device), *runs))
    print(json.dumps(summarise(work), indent=1))


if __name__ == "__main__":
    main()
