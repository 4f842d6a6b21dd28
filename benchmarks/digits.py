"""Whether codes help a small student, on strings of real recorded digits.

python -m benchmarks.digits RECORDINGS WORK [--device cuda] [--folds 0 1 2]

RECORDINGS is that folder of the Free Spoken Digit Dataset (Jackson et al., CC BY-SA 4.0). Whatever
WORK already holds is not done again, so processes may take a fold each. Once every run is there,
the result is printed as JSON.
"""

import argparse
import gzip
import json
import shutil
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path

import h5py
import numpy as np

from vocable import distill
from vocable.audio.decode import decode
from vocable.audio.encode import save
from vocable.audio.resample import resample

TEACHER, LAYER, SCALE, STEPS = "facebook/wav2vec2-base-960h", 9, 0.1, 1500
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


def write_arm(codes: Path, folder: Path, arm: str, share: int) -> Path:
    """Every arm keeps the same transcripts. Shuffling moves frames all over the training set."""
    cuts = [json.loads(line) for line in gzip.decompress((codes / CUTS).read_bytes()).splitlines()]
    random = np.random.default_rng(0)
    for index in random.permutation(len(cuts))[round(len(cuts) * share / 100) :]:
        del cuts[index]["supervisions"][0]["text"]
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


def run_fold(work: Path, fold: int, device: str | None) -> None:
    """The fold's two speakers are tested. Neither the student nor the quantizer hears them."""
    known = [work / f"strings/fold-{other}" for other in FOLDS if other != fold]
    distill.codes(
        known, codes := work / f"codes-{fold}", teacher=TEACHER, layer=LAYER, device=device
    )
    for share, arm in product(SHARES, ARMS):
        if (folder := work / f"{share}-{fold}-{arm}").joinpath("report.jsonl").exists():
            continue
        trained = distill.train(
            write_arm(codes, folder, arm, share),
            folder,
            size="small",
            steps=STEPS,
            codebook_loss_scale=0 if arm == "none" else SCALE,
            keep=10,
            device=device,
        )
        (folder / "losses.json").write_text(json.dumps(trained.losses))
        test, report = work / f"strings/fold-{fold}", folder / "report.jsonl"
        found = distill.decode(folder, test, report=report, device=device)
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
    found = {"teacher": TEACHER, "layer": LAYER, "codebook_loss_scale": SCALE, "steps": STEPS}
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
    parser.add_argument("--folds", type=int, nargs="*", choices=FOLDS, default=FOLDS)
    parser.add_argument("--device")
    given = parser.parse_args()
    if not ((work := given.work.absolute()) / "strings").exists():
        shutil.rmtree(work / "unfinished", ignore_errors=True)
        write_strings(given.recordings, work / "unfinished")
        (work / "unfinished").rename(work / "strings")
    for fold in given.folds:
        run_fold(work, fold, given.device)
    if len(list(work.glob("*/report.jsonl"))) == len(FOLDS) * len(ARMS) * len(SHARES):
        print(json.dumps(summarise(work), indent=1))


if __name__ == "__main__":
    main()
