"""Whisper's error rate on mini's 30 sentences, whole and streamed, and a search for clicks.

    python -m benchmarks.listen speak takes.npz [--device cuda] [--dtype ...] [--fast]
    python -m benchmarks.listen score takes.npz

The steps are apart so that the machine that speaks needs no Whisper.
"""

import argparse
import json

import numpy as np

from tests.support import listening
from tests.support.listening import FRAME, SENTENCES
from vocable import Engine, Request


def speak(path: str, device: str | None, dtype: str | None, fast: bool) -> None:
    requests = [Request(s["text"], s["voice"], seed=seed) for seed, s in enumerate(SENTENCES)]
    takes: dict = {}
    with Engine.load("mini", device=device, dtype=dtype, fast=fast, warm_up=False) as engine:
        for i, request in enumerate(requests):
            chunks = [chunk.samples for chunk in engine.stream(request)]
            takes[f"streamed-{i}"] = np.concatenate(chunks).astype(np.float16)
            takes[f"whole-{i}"] = engine.speak(request).samples.astype(np.float16)
            takes[f"seams-{i}"] = (
                np.cumsum([len(chunk) for chunk in chunks[:-1]], dtype=int) // FRAME
            )
    np.savez_compressed(path, **takes)


def score(path: str) -> dict[str, object]:
    takes, texts = np.load(path), [sentence["text"] for sentence in SENTENCES]
    found: dict[str, object] = {}
    for kind in ("whole", "streamed"):
        waves = [takes[f"{kind}-{i}"].astype(np.float32) for i in range(len(texts))]
        jolts = [listening.jolts(wave) for wave in waves]
        # A span's mel ends 20 frames after the samples that it releases.
        seams = [np.r_[takes[f"seams-{i}"], takes[f"seams-{i}"] + 20] for i in range(len(texts))]
        at_seams = np.concatenate([j[s[s < len(j)]] for j, s in zip(jolts, seams, strict=True)])
        found[kind] = {
            "word_error_rate": round(listening.word_error_rate(texts, waves), 4),
            "largest_jolt_at_a_seam": round(float(at_seams.max()), 2),
            "largest_jolt_anywhere": round(float(np.concatenate(jolts).max()), 2),
            "loudest_ending_db": round(float(max(map(listening.ending_db, waves))), 1),
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["speak", "score"])
    parser.add_argument("takes")
    parser.add_argument("--device")
    parser.add_argument("--dtype")
    parser.add_argument("--fast", action="store_true")
    args = parser.parse_args()
    if args.step == "speak":
        speak(args.takes, args.device, args.dtype, args.fast)
    else:
        print(json.dumps(score(args.takes), indent=2))


if __name__ == "__main__":
    main()
