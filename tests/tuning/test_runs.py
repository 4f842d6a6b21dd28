"""Whole runs: the folder that they leave, several workers, and what may go wrong on the way."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.support import standin
from tests.support.paths import MINI
from vocable import Engine, Sampling
from vocable.models.checkpoint.shapes import TEXT_HEAD, TEXT_TABLE
from vocable.models.trainable.flow import TrainableFlow
from vocable.training import checkpoints
from vocable.tuning import trainer
from vocable.tuning.report import Report

# As the fixture `unheard`, for other processes.
UNHEARD = """from vocable.tuning import parts, report
parts._FLOW_DRAWS = 3
report.Report.write = lambda *_: dict(helped=True, verdict="", page="", voices=[""])"""


def weights(folder):
    return {
        name: torch.load(Path(folder, name), weights_only=True) for name in ("llm.pt", "flow.pt")
    }


def changed(old, new):
    return {name for name in old if not torch.equal(old[name].float(), new[name])}


def facts(part="lm"):
    return checkpoints.read(Path("out.tuning", part, checkpoints.LATEST))[1]


def start(source, *options, launcher=()):
    Path("unheard.py").write_text(f"{UNHEARD}\nfrom vocable.cli import main\nexit(main())")
    usual = "--output-dir=out", "--model=mini", "--device=cpu", "--max-duration=3"
    command = [sys.executable, *launcher, "unheard.py", "tune", source, *usual, *options]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("config", ["small", "small3"])
def test_the_folder_is_as_the_original_needs_it_and_speaks(tune, recordings, release, config):
    base = release(config)
    for stale in "flow.decoder.estimator.fp32.onnx", "flow.encoder.fp16.zip":
        (base / stale).write_text("old weights")
    assert tune(recordings, "--thaw-text", "--learning-rate=1e-4", model=base).status == 0
    files = standin.family_of(config).files
    assert sorted(os.listdir("out")) == sorted(
        [
            *("CosyVoice-BlankEN", "campplus.onnx", "flow.pt", "hift.pt", "llm.pt"),
            *("spk2info.pt", "voices", files.settings[0], files.speech_tokenizer),
        ]
    )
    (old_lm, old_flow), (lm, flow) = (weights(one).values() for one in (base, "out"))
    for part, found in ("llm", lm), ("flow", flow):
        assert {name: t.shape for name, t in found.items()} == standin.shapes(part, config)
    assert changed(old_lm, lm) == set(lm)
    assert torch.equal(lm[TEXT_HEAD], lm[TEXT_TABLE])
    assert set(flow) - changed(old_flow, flow) == {name for name in flow if "inv_freq" in name}
    assert len(load_file("out/CosyVoice-BlankEN/model.safetensors")) == 2 + 12 * 3
    (name, entry), *others = torch.load("out/spk2info.pt", weights_only=True).items()
    assert (name, entry["embedding"].shape, others) == ("Alice", (1, 192), [])
    assert not [*Path("out.tuning").rglob(checkpoints.LATEST)]
    with Engine.load("out", device="cpu", warm_up=False) as engine:
        options = {"seed": 0, "sampling": Sampling(max_tokens=5), "raw": True}
        usual, named = (engine.speak("Hi.", voice, **options) for voice in (None, "alice"))
    assert usual.samples.tolist() == named.samples.tolist() != []


@pytest.mark.parametrize("only", ["lm", "flow"])
def test_one_part_is_tuned_alone_and_the_text_table_is_frozen(tune, recordings, only):
    assert tune(recordings, f"--only={only}").status == 0
    (old_lm, old_flow), (lm, flow) = (weights(one).values() for one in (MINI, "out"))
    assert changed(old_lm, lm) == (set(old_lm) - {TEXT_TABLE, TEXT_HEAD} if only == "lm" else set())
    assert changed(old_flow, flow) == (set(flow) if only == "flow" else set())


def test_a_model_that_only_gets_worse_stops_early_and_keeps_its_best(tune, recordings, monkeypatch):
    found = {}
    summary = {"helped": False, "verdict": "", "page": "", "voices": [""]}
    monkeypatch.setattr(Report, "write", lambda *given: found.update(given[4]) or summary)
    status, _, err = tune(recordings, "--learning-rate=0.3", "--epochs=2", "--max-duration=1")
    assert (status, "stops early, and keeps its weights of step 0" in err) == (1, True)
    assert [point.step for point in found["lm"].curve] == [0, 2, 4, 6, 8]
    assert (found["lm"].kept.step, found["flow"].kept.step) == (0, 12)
    assert not changed(weights(MINI)["llm.pt"], weights("out")["llm.pt"])


def test_validation_has_the_same_draws_every_time(tune, recordings):
    lines = tune(recordings, "--learning-rate=1e-30").err.splitlines()
    losses = [line.rpartition(" ")[2] for line in lines if "held-out loss" in line]
    assert (len(losses) > 4, len(set(losses))) == (True, 2)


def test_two_workers_equal_one_with_twice_the_accumulation(tune, recordings):
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1"
    loopback = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    with start(recordings, "--epochs=1", launcher=(*torchrun, *loopback)) as two:
        assert tune(recordings, "--accumulate=2", to="one").status == 0
        err = two.communicate(timeout=600)[1]
    assert (two.returncode, err.count("Tuning the flow for")) == (0, 1), err
    base, one = weights(MINI), weights("one")
    for file, tensors in weights("out").items():
        ours, theirs, old = (
            torch.cat([found[name].flatten() for name in sorted(base[file])])
            for found in (tensors, one[file], base[file])
        )
        assert (ours - theirs).norm() < 0.01 * (ours - old).norm()


def test_a_killed_run_goes_on_from_its_checkpoint_to_the_same_weights(tune, recordings):
    with start(recordings, "--epochs=3", "--save-every=0") as killed:
        while not Path("out.tuning/lm", checkpoints.LATEST).exists():
            assert killed.poll() is None
            time.sleep(0.01)
        killed.send_signal(signal.SIGKILL)
    assert not Path("out").exists()
    steps = facts()["position"]["steps"]
    status, _, err = tune(recordings, "--epochs=3")
    assert (status, f"from step {steps}." in err) == (0, True)
    assert tune(recordings, "--epochs=3", to="whole").status == 0
    torch.testing.assert_close(weights("out"), weights("whole"), atol=2e-5, rtol=0)
    assert not [*Path().rglob("*.part")]


def test_a_loss_that_is_not_finite_and_a_full_disk_lose_no_checkpoint(
    tune, recordings, monkeypatch, full_disk
):
    losses, steps = TrainableFlow.losses, []

    def spoilt(flow, batch):
        steps.extend([1] * flow.training)
        return losses(flow, batch) * (math.nan if len(steps) > 1 else 1)

    def fails(reason, *options):
        status, _, err = tune(recordings, "--save-every=0", *options)
        assert (status > 0, reason in err.splitlines()[-1]) == (True, True), err
        assert (facts()["is_finished"], Path("out").exists()) == (True, False)
        assert not [*Path().rglob("*.part")]
        return facts("flow")

    with monkeypatch.context() as patch:
        patch.setattr(TrainableFlow, "losses", spoilt)
        kept = fails("its loss is no longer finite")
    assert kept["position"]["steps"] == 1
    assert fails("was begun with --seed 0, not 1", "--seed=1") == kept
    with full_disk(20 << 20):  # which the flow's weights fit, but not with Adam's state
        assert fails("checkpoint.safetensors': File too large") == kept
        assert fails("'out': File too large", "--save-every=1000")["is_finished"]
    monkeypatch.setattr(trainer.Tuner, "learn", lambda *_: pytest.fail("it trained again"))
    status, _, err = tune(recordings, "--epochs=2")
    assert (status, err.count("is already tuned, with other --epochs")) == (0, 2)


def test_a_damaged_mel_is_made_again(tune, recordings):
    assert tune(recordings, "--only=lm").status == 0
    shutil.rmtree("out")
    min(Path("out.tuning/features").rglob("*.safetensors")).write_bytes(bytes(100))
    assert "Run the same command again" in tune(recordings, "--only=flow").err
    assert tune(recordings, "--only=flow").status == 0


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("model", ["small", "small3"])
def test_sixteen_bits_follow_float32(tune, recordings, release, model, device, dtype):
    def losses(dtype):
        options = f"--dtype={dtype}", f"--device={device}", "--max-duration=20"
        status, _, err = tune(recordings, *options, model=release(model), to=dtype)
        assert status == 0, err
        return [float(line.split()[-1][:-1]) for line in err.splitlines() if "held-out" in line]

    narrow = losses(dtype)
    assert len(narrow) == 4
    assert narrow == pytest.approx(losses("float32"), rel=0.01)


def test_the_benchmark_times_both_parts(cli):
    found = json.loads(cli("bench", "tune", "--model=mini", "--rows=1", "--json").out)
    assert min(found["tune_lm_x"], found["tune_flow_x"]) > 0
    cli("bench", "tune", "offline").assert_failed(2, "cannot share a run")
