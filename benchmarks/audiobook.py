"""How fast `say` turns an EPUB into an audiobook, and in how much memory. For Linux.

python -m benchmarks.audiobook [--words 100000] [--kill] [--host-only] [-o FILE] [options of say]

The stand-in does not know when to stop, so each segment is forced to its text's usual duration and
is not retried. With --host-only a recording stands for every take, at once. With --kill the
command is killed half way and run again, and both runs count.
"""

import argparse
import json
import os
import pty
import re
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

NUM_CHAPTERS = 25


def write_epub(path, num_words):
    from vocable.bench.sentences import Sentences

    sentences, random = Sentences(lambda text: len(re.findall(r"[\w']+", text))), Random(0)
    numbers = range(1, NUM_CHAPTERS + 1)
    with zipfile.ZipFile(path, "w") as book:
        for number in numbers:
            body, left = f"<h1>Chapter {number}</h1>", num_words / NUM_CHAPTERS
            while left > 0:
                lengths = [random.randint(6, 28) for _ in range(random.randint(1, 7))]
                body += f"<p>{' '.join(map(sentences.draw, lengths))}</p>"
                left -= sum(lengths)
            book.writestr(f"{number}.html", f"<html><body>{body}</body></html>")
        items = "".join(
            f'<item id="c{n}" href="{n}.html" media-type="text/html"/>' for n in numbers
        )
        order = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
        package = f"<package><manifest>{items}</manifest><spine>{order}</spine></package>"
        book.writestr("book.opf", package)
        root = '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>'
        book.writestr("META-INF/container.xml", root)


def say(is_host_only, *arguments):
    """The command itself, in the measured process."""
    import numpy as np

    from vocable.audio.decode import decode
    from vocable.audio.resample import resample
    from vocable.cli import main
    from vocable.engine.frontend.preprocessor import Preprocessor
    from vocable.engine.job import Piece
    from vocable.engine.local import LocalClient
    from vocable.engine.request import Sampling
    from vocable.models.checkpoint.folder import MINI
    from vocable.models.constants import SAMPLE_RATE, TOKENS_PER_S
    from vocable.text.duration import speaking_s

    def forced(self, passage, usual=Preprocessor._spoken):
        request, count = self.request, round(speaking_s(passage.text) * TOKENS_PER_S)
        self.request = replace(request, sampling=Sampling(min_tokens=count, max_tokens=count))
        segment, self.request = usual(self, passage), request
        return segment

    def at_once(_, job):
        count = job.prompt.params.max_tokens
        job.send(Piece(np.resize(speech, count * SAMPLE_RATE // TOKENS_PER_S), [0] * count))

    Preprocessor._spoken = forced
    if is_host_only:
        speech = resample(*decode(MINI / "prompts/ljspeech.wav"), SAMPLE_RATE)
        LocalClient.submit = at_once
    sys.exit(main(["say", *arguments]))


def resident_mib(pid):
    """Of a process and its children."""
    total = 0
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if re.search(rf"^P?Pid:\s*{pid}$", status := path.read_text(), re.M):
                total += sum(map(int, re.findall(r"VmRSS:\s*(\d+)", status)))
    return total >> 10


def run(command, home, kill_at_percent):
    """Watches the progress bar on a terminal, and the resident memory, once a second."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"VOCABLE_HOME": str(home), "TERM": "xterm"}
    started_at, percent, trace, shown = time.perf_counter(), -1, [], b""
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment)
    os.close(theirs)

    def watch():
        while child.returncode is None:
            at_s = round(time.perf_counter() - started_at, 1)
            trace.append((at_s, percent, resident_mib(child.pid)))
            print("seconds, percent, MiB:", *trace[-1], file=sys.stderr, flush=True)
            time.sleep(1)

    def read():
        nonlocal percent, shown
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while drawn := terminal.read(1 << 16):
                shown = (shown + drawn)[-2000:]
                percent = max([percent, *map(int, re.findall(rb" (\d+)%", drawn))])
                if percent >= kill_at_percent:
                    child.kill()

    for work in watch, read:
        threading.Thread(target=work, daemon=True).start()
    report = child.communicate()[0]
    found = {"seconds": round(time.perf_counter() - started_at, 1)}
    if not report and percent < kill_at_percent:
        sys.exit(shown.decode(errors="replace"))
    found["until_the_bar_s"] = max((at for at, done, _ in trace if done < 0), default=0)
    found["peak_mib_by_tenth"] = [
        max((mib for _, done, mib in trace if min(done // 10, 9) == tenth), default=None)
        for tenth in range(min(kill_at_percent // 10, 10))
    ]
    return found, report and json.loads(report)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("-o", "--output", default="book.m4b", help="kept if its path is absolute")
    parser.add_argument("--words", type=int, default=100_000)
    parser.add_argument("--kill", action="store_true")
    parser.add_argument("--host-only", action="store_true")
    args, options = parser.parse_known_args()
    with TemporaryDirectory() as folder:
        write_epub(book := Path(folder, "book.epub"), args.words)
        code = f"import sys, {__spec__.name} as it; it.say({args.host_only}, *sys.argv[1:])"
        command = [sys.executable, "-c", code, "--file", book, "-o", Path(folder, args.output)]
        command += ["--model", "mini" if args.host_only else "standin", "--loudness=-18"]
        command += ["--retries=0", "--json", *options]
        runs = []
        for kill_at_percent in [50, 101] if args.kill else [101]:
            timed, made = run(command, folder, kill_at_percent)
            runs.append(timed | {"takes_kept": len([*Path(folder).glob("takes/*.take")])})
            print(json.dumps(runs[-1]), file=sys.stderr)
    found = {
        "words": sum(len(segment["written"].split()) for segment in made["segments"]),
        "chapters": len(made.get("chapters", ())),
        "segments": len(made["segments"]),
        "audio_s": round(made["duration_s"]),
        "speech_s": round(sum(one["end_s"] - one["start_s"] for one in made["segments"])),
        "runs": runs,
        "takes_reused": made["reused_segments"],
        "book_x": round(made["duration_s"] / sum(one["seconds"] for one in runs), 1),
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
