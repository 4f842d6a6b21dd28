"""`vocable say`."""

import gc
import importlib
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from vocable.cli import options, writing
from vocable.cli.exits import DONE, FAILED
from vocable.cli.options import argument, book_option, either, option
from vocable.cli.reading import document_to_speak, text_to_speak
from vocable.cli.voice import choose_voice, open_cast, read_cast


def say(
    text: Annotated[
        str | None, argument("TEXT", "What to say. Left out or '-': read standard input.")
    ] = None,
    *,
    output: Annotated[
        Path,
        option(
            "--output -o FILE",
            f"{options.OUTPUT_HELP} Or an audiobook: .m4b, or a file for each chapter with "
            "{chapter} in the name. '-' streams WAV to standard output.",
        ),
    ],
    sample_rate: options.SampleRate = None,
    codec: options.Codec = None,
    file: options.TextFile = None,
    encoding: options.Encoding = None,
    resume: Annotated[
        bool,
        option(
            "--resume/--no-resume",
            "With --file, keep each segment's audio, and make only what is new or changed. "
            "The seed then defaults to 0.",
        ),
    ] = True,
    chapters: options.Chapters = None,
    redo: Annotated[
        list[str] | None,
        book_option(
            "--redo PASSAGE",
            "Give another take to the passage at a time (1:23) or with some words.",
        ),
    ] = None,
    title: Annotated[str | None, book_option("--title TEXT", "Default: the document's.")] = None,
    author: Annotated[str | None, book_option("--author TEXT", "Default: the document's.")] = None,
    cover: Annotated[Path | None, book_option("--cover IMAGE", "A JPEG or PNG file.")] = None,
    loudness: Annotated[float | None, book_option("--loudness LUFS", "From -40 to -10.")] = None,
    peak: Annotated[float | None, book_option("--peak DB", "The true peak's limit.")] = None,
    bit_rate: Annotated[int | None, book_option("--bit-rate KBITS", "For a lossy format.")] = None,
    acx: Annotated[
        bool, book_option("--acx", "ACX's loudness, peak, bit rate and sample rate.")
    ] = False,
    subtitle_file: Annotated[
        Path | None, option("--subtitles FILE", "Write the segments' times: .srt or .vtt.")
    ] = None,
    caption_file: Annotated[
        Path | None, option("--captions FILE", "Write captions that fit a screen: .srt or .vtt.")
    ] = None,
    word_caption_file: Annotated[
        Path | None, option("--word-captions FILE", "The same, with each word highlighted in turn.")
    ] = None,
    words: Annotated[
        bool,
        option("--words", "Print each word's times; with -o -, on standard error."),
    ] = False,
    voice: options.VoiceName = None,
    cast: options.Cast = None,
    reference: options.Reference = None,
    reference_text: options.ReferenceText = None,
    instruct: options.Instruct = None,
    speed: options.Speed = 1.0,
    seed: options.Seed = None,
    language: options.Language = None,
    lexicon: options.LexiconFile = None,
    normalize: options.Normalize = True,
    retries: options.Retries = 2,
    verify: options.Verify = False,
    check_words: options.CheckWords = False,
    raw: options.Raw = False,
    temperature: options.Temperature = None,
    top_k: options.TopK = None,
    top_p: options.TopP = None,
    repetition_penalty: options.RepetitionPenalty = None,
    as_json: options.Json = False,
    model: options.Model = None,
    llm: options.Llm = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    gpu_memory: options.GpuMemory = None,
    fast: options.Fast = False,
    flow_steps: options.FlowSteps = None,
) -> int:
    """Speak a text. The status is 1 if a segment is still faulty after its retries."""
    _import_engine()
    from vocable.audio import encode
    from vocable.captions import captions, subtitles
    from vocable.cli import say_checks as checks
    from vocable.documents import Chapter, Document
    from vocable.engine.request import Request, Sampling
    from vocable.text.lexicon import load_lexicon
    from vocable.text.options import TextOptions

    streamed, has_file = output == checks.STREAM, file not in (None, Path("-"))
    resumable = resume and has_file and not streamed
    sampling = Sampling(
        temperature=temperature, top_k=top_k, top_p=top_p, repetition_penalty=repetition_penalty
    )
    settings: dict[str, Any] = {
        "language": language,
        "lexicon": lexicon,
        "normalize": normalize,
        "instruction": instruct,
        "speed": speed,
        "seed": 0 if resumable and seed is None else seed,
        "sampling": sampling,
        "retries": retries,
        "verify": verify,
        "raw": raw,
        "words": bool(words or check_words or caption_file or word_caption_file),
        "check_words": check_words,
        "sample_rate": sample_rate,
        "cast": (names := read_cast(cast)),
    }
    Request("", **settings)  # refuses absurd settings before a model is loaded
    if streamed:
        writing.check_stream(as_json)
        reason = "needs a file: with -o - a take is heard before it is finished"
        checks.refuse(reason, verify=verify, acx=acx, loudness=loudness, peak=peak)
        checks.refuse("needs a file", bit_rate=bit_rate, title=title, author=author, cover=cover)
    if not resumable:
        checks.refuse("needs --file and -o FILE, whose other takes are kept", redo=redo)
    if temperature == 0:
        checks.refuse("would give the same take again at a temperature of 0", redo=redo)
    if raw or not has_file:
        checks.refuse("needs --file, without --raw", chapters=chapters)
    cue_files = [*filter(None, (subtitle_file, caption_file, word_caption_file))]
    inputs = file, reference, lexicon, cover, *map(Path, names.values())
    checks.check_paths(output, cue_files, inputs)
    form, settings["sample_rate"] = checks.choose_form(
        output,
        format := encode.format_of(None if streamed else output, codec),
        codec=codec,
        sample_rate=sample_rate,
        kilobits=bit_rate,
        loudness=loudness,
        peak=peak,
        acx=acx,
        tags=encode.Tags(title or "", author or "", cover=checks.read_cover(cover)),
    )
    if verify:
        from vocable.models.judges.whisper import require_whisper

        require_whisper()
    entries = load_lexicon(lexicon, encoding)
    reading = TextOptions(language=language, lexicon=entries, normalize=normalize, cast=(*names,))
    settings["lexicon"] = lexicon and entries  # a pipe is read once
    settings["cast"] = open_cast(names, model)
    pieces = None
    if file and has_file and not raw:
        either("a text", text, "--file", file)
        document = document_to_speak(file, encoding, chapters, reading)
    else:
        live = streamed and not raw
        given = text_to_speak(text, file, encoding, live=live, options=None if raw else reading)
        given, pieces = (given, None) if isinstance(given, str) else ("", given)
        document = Document((Chapter(1, "", given),))
    checks.check_document(document, output, redo or ())
    whole = "\n\n[pause 2s]\n\n".join(chapter.text for chapter in document.chapters)  # to stream
    request = Request(whole, choose_voice(voice, reference, reference_text, model), **settings)

    from vocable.cli.narrating import narrate
    from vocable.engine.local import LocalClient

    with LocalClient.load(
        model,
        llm=llm,
        device=device,
        dtype=dtype,
        gpu_memory=gpu_memory,
        fast=fast,
        flow_steps=flow_steps,
        warm_up=False,
    ) as engine:
        rate = request.sample_rate or engine.sample_rate
        if streamed:
            with closing(engine.stream(request, pieces)) as chunks:
                made = writing.write_stream(chunks, rate, format, words)
        else:
            redone = (redo or []) if resumable else None
            made, facts = narrate(engine, document, request, form, redone)
            if words and not as_json:
                writing.print_words(made.words)
            else:
                writing.report(
                    made, output, as_json, sample_rate=rate, with_words=request.words, **facts
                )
    if subtitle_file:
        subtitles.save(subtitle_file, made.segments)
    if caption_file:
        captions.save(caption_file, made.words, made.duration_s)
    if word_caption_file:
        captions.save(word_caption_file, made.words, made.duration_s, highlights=True)
    return FAILED if made.faults else DONE


def _import_engine() -> None:
    """The garbage collector is kept from torch's objects, which it would walk again and again."""
    if "torch" not in sys.modules and gc.isenabled():
        gc.disable()
        try:
            importlib.import_module("vocable.engine.local")
        finally:
            gc.freeze()
            gc.enable()
