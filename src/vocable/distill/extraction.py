"""From speech to codes: with a given quantizer, or with every stage before it too."""

from pathlib import Path

from vocable.distill.checking import check_teacher
from vocable.distill.coding import Coding
from vocable.distill.corpus import Corpus, Inputs, Location
from vocable.distill.embeddings import embed, read_origin
from vocable.distill.stages import Progress, no_progress, note, require_extra
from vocable.distill.training import check_options, train_quantizer
from vocable.errors import InputError
from vocable.files import remove_stray_scratch_files
from vocable.jobs.tasks import Summary
from vocable.models.networks import choose_device
from vocable.models.teacher import describe_teacher

EMBEDDINGS, QUANTIZER = "embeddings.h5", "quantizer.pt"
_CHECKED_UTTERANCES = 100


def extract(
    inputs: Inputs,
    output_dir: Location,
    *,
    quantizer: Location,
    teacher: str | None = None,
    layer: int | None = None,
    refine: int = 5,
    speed_copies: bool = False,
    device: str | None = None,
    progress: Progress = no_progress,
) -> Summary | None:
    """Make the codes that the folder lacks, and write its manifests.

    The teacher and layer default to the quantizer's. Under torchrun, give each worker its own
    `device`; only rank 0 gets a summary.
    """
    require_extra()
    corpus, place = Corpus(inputs, speed_copies=speed_copies), choose_device(device)
    return Coding(corpus, Path(quantizer), teacher, layer, refine, place).run(
        Path(output_dir), progress
    )


def codes(
    inputs: Inputs,
    output_dir: Location,
    *,
    teacher: str | None = None,
    layer: int | None = None,
    utterances: int = 1000,
    num_bytes: int = 8,
    seed: int = 0,
    refine: int = 5,
    speed_copies: bool = False,
    device: str | None = None,
    progress: Progress = no_progress,
) -> Summary | None:
    """Every stage in one folder, skipping what it already holds. The result is `extract`'s."""
    require_extra()
    check_options(num_bytes, seed)
    folder, corpus = Path(output_dir), Corpus(inputs, speed_copies=speed_copies)
    embeddings, quantizer = folder / EMBEDDINGS, folder / QUANTIZER
    coding = Coding(corpus, quantizer, teacher, layer, refine, choose_device(device))

    def make_embeddings() -> None:
        if describe_teacher(teacher, layer).has_ctc and any(one.text for one in corpus.outline()):
            count = min(_CHECKED_UTTERANCES, utterances)
            found = check_teacher(
                inputs, teacher=teacher, utterances=count, device=device, progress=progress
            )
            note(f"The teacher's word error rate is {found.word_error_rate:.1%}.")
        embed(
            inputs,
            embeddings,
            teacher=teacher,
            layer=layer,
            utterances=utterances,
            device=device,
            progress=progress,
        )

    def prepare() -> None:
        remove_stray_scratch_files(folder)
        if not quantizer.exists():
            if not embeddings.exists():
                make_embeddings()
            elif origin := read_origin(embeddings):
                origin.confirm(teacher, layer, embeddings)
            trained = train_quantizer(
                embeddings,
                quantizer,
                num_bytes=num_bytes,
                seed=seed,
                device=device,
                progress=progress,
            )
            note(f"The quantizer's held-out error is {trained.held_out_error:.3f}.")
        if (found := coding.quantizer.num_bytes) != num_bytes:
            raise InputError(f"{str(quantizer)!r} gives {found} bytes a frame, not {num_bytes}.")

    return coding.run(folder, progress, prepare)
