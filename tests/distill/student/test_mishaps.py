"""What goes wrong in the middle of training."""

import json
import math
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.distill.student.test_train import TINY, state, stopping_at
from tests.engine.helpers import wait_until
from vocable import InputError, ModelError, VocableError, distill
from vocable.distill.inputs.corpus import Corpus
from vocable.distill.inputs.utterances import load_audio
from vocable.distill.student.checkpointer import StudentCheckpointer
from vocable.jobs.launch import launch
from vocable.training import checkpoints, readers, workers
from vocable.training.curves import Curves

BASELINE = TINY | {"codebook_loss_scale": 0}
TRAIN = sys.executable, "-m", "vocable", "distill", "train", "--size=small", "--max-duration=3"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/shm or kill -9")


@pytest.mark.parametrize("room", [150, 300_000])  # the curves fail; an epoch would just fit
def test_a_run_goes_on_once_the_disk_has_room(coded, tmp_path, full_disk, room):
    with full_disk(room), pytest.raises(VocableError, match="Cannot write"):
        distill.train(coded, tmp_path, steps=2, **TINY)
    assert distill.train(coded, tmp_path, steps=2, **TINY).steps == 2
    assert (tmp_path / "epoch-1.safetensors").stat().st_size < 300_000


def test_an_epoch_that_a_stop_cut_off_is_written_by_the_next_run(coded, tmp_path, monkeypatch):
    def assert_is_current(epoch):
        weights = load_file(tmp_path / f"epoch-{epoch}.safetensors")
        assert torch.equal(weights["taps"], state(tmp_path)["student.taps"])

    distill.train(coded, tmp_path, steps=1, **TINY)
    with monkeypatch.context() as patch:
        patch.setattr(StudentCheckpointer, "save_epoch", lambda *_: None)
        distill.train(coded, tmp_path, epochs=1, **TINY)
    with pytest.raises(KeyboardInterrupt):
        distill.train(coded, tmp_path, progress=stopping_at(1), **TINY)
    assert_is_current(1)
    with pytest.raises(KeyboardInterrupt):
        distill.train(coded, tmp_path, progress=stopping_at(1), save_every=0, **TINY)
    assert distill.train(coded, tmp_path, steps=1, max_duration=5, **TINY).epochs == 2
    assert_is_current(2)


def test_other_batches_may_be_asked_for_on_resuming(coded, tmp_path, caplog):
    distill.train(coded, tmp_path, steps=3, **TINY)
    distill.train(coded, tmp_path, steps=4, accumulate=2, **TINY)
    assert checkpoints.read(tmp_path / checkpoints.LATEST)[1]["position"]["batches"] == 5
    distill.train(coded, tmp_path, steps=5, max_duration=4, **TINY)
    assert checkpoints.read(tmp_path / checkpoints.LATEST)[1]["position"]["batches"] == 1
    assert caplog.text.count("Epoch 1 starts over") == 1


def test_later_epochs_do_not_crowd_out_a_new_one(coded, tmp_path):
    distill.train(coded, tmp_path, steps=1, **TINY)
    (tmp_path / "epoch-9.safetensors").touch()
    distill.train(coded, tmp_path, epochs=2, keep=1, **TINY)
    assert checkpoints.epochs_in(tmp_path) == [2, 9]


def test_a_damaged_checkpoint_is_named_and_left(coded, tmp_path):
    distill.train(coded, tmp_path, steps=1, **TINY)
    stored, facts = checkpoints.read(shutil.copy(tmp_path / checkpoints.LATEST, tmp_path / "copy"))
    for tensors, change, reason in [
        ({}, {"pieces": "?"}, "damaged vocabulary"),
        ({}, {"position": {"steps": 1, "epochs": -1, "batches": 1}}, "not a checkpoint"),
        ({"student.taps": torch.full((2, 32), math.nan)}, {}, "not finite"),
    ]:
        checkpoints.write(tmp_path / checkpoints.LATEST, stored.tensors | tensors, facts | change)
        with pytest.raises(ModelError, match=reason):
            distill.train(coded, tmp_path, steps=2, **TINY)


def test_curves_past_the_checkpoint_are_replaced(tmp_path):
    for first, value in (1, 1.0), (2, 2.0):
        curves = Curves(tmp_path, first, {})
        for step in range(first, 4):
            curves.add(step, {"loss": value})
    points = EventAccumulator(str(tmp_path)).Reload().Scalars("loss")
    assert [(point.step, point.value) for point in points] == [(1, 1), (2, 2), (3, 2)]


def test_one_bad_file_does_not_stop_a_run_but_all_do(songs, tmp_path):
    shutil.copytree(songs, own := tmp_path / "songs")
    cuts = (
        load_audio(one).cut | {"custom": {}} for one in Corpus(own).outline()
    )  # as Lhotse's are
    (tmp_path / "cuts.json").write_text(json.dumps(list(cuts)))
    (own / "03.wav").write_text("not audio")
    arguments, options = (tmp_path / "cuts.json", tmp_path / "out"), BASELINE | {"max_duration": 1}
    assert distill.train(*arguments, epochs=1, **options).steps == 24
    for path in own.glob("*.wav"):
        path.write_text("not audio")
    with pytest.raises(VocableError, match="cannot be read"):
        distill.train(*arguments, epochs=2, **options)


@on_linux
def test_readers_keep_to_the_cores_and_the_shared_memory(monkeypatch, caplog):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=64 << 20))
    cpu, cuda = torch.device("cpu"), torch.device("cuda")
    assert [readers.count_readers(None, device, 1000) for device in (cpu, cuda)] == [0, 6]
    assert (readers.count_readers(9, cpu, 1000), caplog.text) == (6, "")
    assert [readers.count_readers(None, cuda, mb << 20) for mb in (20, 40)] == [1, 0]
    assert "room for 1 of 6" in caplog.text


@on_linux
def test_a_readers_death_gets_one_line(coded, tmp_path):
    def kill():
        (reader,) = set(multiprocessing.active_children()) - others
        reader.kill()
        time.sleep(30)

    others = set(multiprocessing.active_children())
    with pytest.raises(VocableError, match="reads audio has died"):
        distill.train(coded, tmp_path, num_workers=1, progress=stopping_at(1, kill), **TINY)


@on_linux
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_reaches_a_reader_first_is_no_crash(coded, tmp_path, number):
    def stop():
        (reader,) = set(multiprocessing.active_children()) - others
        os.kill(reader.pid, number)
        time.sleep(0.3)
        assert reader.is_alive()
        raise KeyboardInterrupt

    others = set(multiprocessing.active_children())
    with pytest.raises(KeyboardInterrupt):
        distill.train(coded, tmp_path, num_workers=1, progress=stopping_at(1, stop), **TINY)


def test_workers_need_a_gpu_each_or_none():
    for cards in [b"cpu", b"cpu"], [b"a", b"b"]:
        workers.check_cards(cards)
    for cards in [b"a", b"a"], [b"a", b"cpu"]:
        with pytest.raises(InputError, match="a GPU each"):
            workers.check_cards(cards)


@on_linux
def test_workers_that_see_other_checkpoints_refuse_in_one_line(coded, tmp_path, capfd):
    distill.train(coded, tmp_path / "0", size="small", steps=1, max_duration=3, device="cpu")
    capfd.readouterr()
    command = *TRAIN, str(coded), "--steps=2", "--device=cpu"
    assert (
        launch(["sh", "-c", 'exec "$@" --output-dir="$0/$RANK"', str(tmp_path), *command], 2) == 2
    )
    *devices, line = capfd.readouterr().err.splitlines()
    assert devices == ["note: Running on cpu."] * 2
    assert "differ in their checkpoint" in line


LEFT_RUNNING = """
import sys
from pathlib import Path
from vocable.cli import main

status = main(sys.argv[1:])
names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
print("gloo threads:", sum("gloo" in name for name in names), file=sys.stderr)
sys.exit(status)
"""


@on_linux
@pytest.mark.parametrize(("steps", "status"), [("1", 0), ("$((RANK + 1))", 2)])
def test_a_worker_leaves_no_thread_to_abort_its_exit(coded, tmp_path, capfd, steps, status):
    command = sys.executable, "-c", LEFT_RUNNING, *TRAIN[3:], str(coded), "--device=cpu"
    script = f'exec "$@" --output-dir="$0" --steps={steps}'
    assert launch(["sh", "-c", script, str(tmp_path), *command], 2) == status
    assert set(re.findall(r"gloo threads: (\d+)", capfd.readouterr().err)) == {"0"}


@on_linux
def test_workers_stop_when_their_launcher_is_killed(coded, tmp_path):
    command = *TRAIN, coded, f"--output-dir={tmp_path}", "--devices=cpu,cpu", "--epochs=5"
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as launcher:
        try:
            wait_until(lambda: Path(tmp_path / "tensorboard").exists() or launcher.poll())
        finally:
            launcher.kill()
        out, err = launcher.communicate()  # until the workers end
    assert (out, b"launcher is gone" in err, b"Traceback" in err) == (b"", True, False)
