"""The losses, gradients and updates of the original's training code, on stand-in weights."""

import json
import os
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.parity.cases import Case
from tests.support import standin
from vocable.models.checkpoint.load import load_checkpoint
from vocable.models.trainable.flow import FlowBatch, FlowExample
from vocable.training.optimizer import Optimizer
from vocable.tuning.parts import build_part

FOLDER = Path(os.environ.get("VOCABLE_TUNING_REFERENCE") or Path(__file__).parent / "reference")
INDEX = json.loads((FOLDER / "index.json").read_text(encoding="utf-8"))
SUFFIXES = {"cosyvoice2": "", "cosyvoice3": "3"}
PATHS = [
    pytest.param("cpu", torch.float32, id="cpu"),
    pytest.param("cuda", torch.float32, id="cuda-float32", marks=pytest.mark.gpu),
    pytest.param("cuda", torch.bfloat16, id="cuda-bfloat16", marks=pytest.mark.gpu),
]


def cases(kind):
    """CosyVoice2's padded batches leak into the look-ahead, which is not copied."""
    found = {}
    for name, entry in INDEX["cases"].items():
        leaks = entry["model"] == "cosyvoice2" and entry["params"].get("batching") == "padded"
        if entry["kind"] == kind and not leaks:
            suffix = SUFFIXES[entry["model"]]
            family = standin.family_of(entry["config"] + suffix)
            given = {"folder": FOLDER, "index": INDEX, "seed": INDEX["seed"], "suffix": suffix}
            found[name] = Case(SimpleNamespace(family=family, **given), name)
    return pytest.mark.parametrize("case", found.values(), ids=found)


@pytest.fixture(scope="module")
def checkpoints(release):
    return cache(lambda config: load_checkpoint(release(config, INDEX["seed"])))


def network_of(case, checkpoints, part, device):
    """The references have no dropout, and train the text table."""
    return build_part(part, checkpoints(case.config), thaw_text=True).network.to(device).eval()


def lm_batch(case, lm):
    def ids(name):
        return case[name].tolist() if name in case else []

    return [
        lm.example(ids(f"prefix.{i}"), ids(f"text.{i}"), ids(f"tokens.{i}"), heads)
        for i, heads in enumerate(ids("heads"))
    ]


def flow_examples(case):
    draws = zip(*(case[name].tolist() for name in ("t", "known", "dropped")), strict=True)
    return [
        FlowExample(
            case[f"tokens.{i}"].numpy(),
            case[f"mel.{i}"].T.numpy(),
            case["speakers"][i].numpy(),
            case[f"noise.{i}"].T.numpy(),
            *drawn,
        )
        for i, drawn in enumerate(draws)
    ]


def check_loss(case, network, losses):
    """Only float32 is held to single numbers: one draw of a 16-bit error is no measure of it."""
    case.check("loss", losses.mean().detach()[None])
    losses.mean().backward()
    weights = {name: w for name, w in network.weights.named_parameters() if w.requires_grad}
    norms = torch.stack([weight.grad.double().norm() for weight in weights.values()])
    case.check("grad_norm", norms.norm()[None])
    for name in case.params["tensors"]:
        gradient = weights[name].grad.double().cpu()
        probe = torch.from_numpy(standin.noise(f"probe.{name}", tuple(gradient.shape), case.seed))
        case.check(f"grad.{name}", torch.stack([gradient.norm(), (gradient * probe).sum()]))


@pytest.mark.parametrize("model", INDEX["weights"])
def test_the_stand_in_has_the_references_weights(model):
    for config, hashes in INDEX["weights"][model].items():
        for part, digest in hashes.items():
            assert standin.digest(part, config + SUFFIXES[model], INDEX["seed"]) == digest


@cases("lm_train")
@pytest.mark.parametrize(("device", "dtype"), PATHS)
def test_the_language_models_loss(case, checkpoints, device, dtype):
    lm, weights = network_of(case, checkpoints, "lm", device), checkpoints(case.config).lm
    batch, half = lm_batch(case, lm), "bf16" if dtype == torch.bfloat16 else None
    starts = torch.tensor([0, weights.speech_offset, len(weights.embedding[0])])
    with torch.autocast(device, torch.bfloat16, enabled=bool(half)):
        losses = lm(batch)
    sizes = [np.count_nonzero(one.targets >= 0) for one in batch]
    for i, (example, own) in enumerate(zip(batch, losses.detach().split(sizes), strict=True)):
        tables, rows = case[f"fed.{i}"].T
        assert example.ids.tolist() == (starts[tables] + rows).tolist()
        case.check(f"targets.{i}", example.targets)
        case.check(f"logp.{i}", -own, half)
    if not half:
        logits, targets = lm.logits(lm.pack(batch))
        case.check("accuracy", (logits.argmax(1) == targets).float().mean()[None])
        check_loss(case, lm, losses)


@cases("flow_train")
@pytest.mark.parametrize(("device", "dtype"), PATHS)
def test_the_flows_loss(case, checkpoints, device, dtype):
    flow, examples = network_of(case, checkpoints, "flow", device), flow_examples(case)
    batch = FlowBatch(examples, case.params["mask"] == "chunked")
    half = "bf16" if dtype == torch.bfloat16 else None
    with torch.autocast(device, torch.bfloat16, enabled=bool(half)), torch.no_grad():
        velocities = flow.velocities(flow.pack(batch))[0]
    for i, own in enumerate(velocities.split([len(one.mel) for one in examples])):
        case.check(f"v.{i}", own.T[::10], half)
    if not half:
        check_loss(case, flow, flow(batch))


@cases("updates")
@pytest.mark.parametrize(("device", "dtype"), PATHS[:2])
def test_updates(case, checkpoints, device, dtype):
    params, losses = case.params, []
    network = network_of(case, checkpoints, "lm" if params["part"] == "llm" else "flow", device)
    examples = lm_batch(case, network) if params["part"] == "llm" else flow_examples(case)
    batches = [[examples[i] for i in rows] for rows in params["micro_batches"]]
    if masks := params.get("masks"):
        batches = [FlowBatch(b, mask == "chunked") for b, mask in zip(batches, masks, strict=True)]

    optimizer, norms = Optimizer(network, dtype), []
    for _ in range(params["updates"]):
        for batch in batches:
            losses.append(network(batch).mean())
            optimizer.backward(losses[-1] / len(batches))
        norms.append(optimizer.descend(params["rate"]))
    case.check("losses", torch.stack(losses).detach().view(params["updates"], -1))
    case.check("grad_norms", torch.stack(norms))
