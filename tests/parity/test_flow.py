from copy import copy

import numpy as np
import pytest
import torch

from tests.parity.cases import cases
from vocable.kernels.packing import FULL, Member, Packing, count_blocks
from vocable.models.checkpoint.load import load_checkpoint
from vocable.models.flow import FlowInput, starting_noise
from vocable.models.layers import Placement, Scope
from vocable.models.token_encoder import Tokens

HALF = "fp16_pure"


def utterance_of(case, chunked):
    ids = torch.cat([case["prompt_tokens"], case["tokens"]]).numpy()
    return FlowInput(Tokens(ids, 0, chunked), case["prompt_mel"].T.numpy(), case["speaker"].numpy())


def random_utterance(random, num_prompt, num_new, chunked=False, level=1.0):
    mel = level * random.normal(-4, 1, (2 * num_prompt, 80)).astype(np.float32)
    tokens = Tokens(random.integers(6561, size=num_prompt + num_new), 0, chunked)
    return FlowInput(tokens, mel, random.normal(size=192).astype(np.float32))


@cases("flow_noise")
def test_starting_noise(case):
    noise = starting_noise(80).T
    case.check("first", noise[:, :16])
    case.check("last", noise[:, -4:])


@cases("flow_encoder")
def test_encoder(case, model):
    ids = case["tokens"].numpy()
    batch = [Tokens(ids, 0, False), Tokens(ids, 3, True)]
    names = ("mu", "mu_lookahead") if "mu" in case else ("mu_full", "mu_chunked_lookahead")
    for _ in range(2):  # the second call replays a graph
        means, starts = model.flow.encoder(batch, model.run)
        for name, start in zip(names, starts, strict=True):
            case.check(name, means[start:][: case[name].shape[1]].T, model.half(HALF))


@cases("flow_estimator")
def test_estimator(case, model, release):
    weights, flow = load_checkpoint(release(case.config)).flow, model.flow
    scope = Scope(weights.tensors, Placement(flow.device, flow.dtype, flow.ops))
    estimator = case.family.estimator(
        scope / "decoder.estimator", weights.num_heads, torch.tensor([case.params["t"]])
    )
    length, spare = case["x"].shape[1], estimator.context_rows
    x = torch.cat([case["x"], case["mu"], case["s"][:, None].expand(-1, length), case["cond"]]).T
    x = torch.cat([torch.full((spare, x.shape[1]), torch.nan), x]).to(flow.device, flow.dtype)
    step = torch.zeros(1, dtype=torch.int64, device=flow.device)
    for name, chunk in (("v_full", FULL), ("v_chunked", flow.chunk_frames)):
        packing = Packing.build([Member(spare, length, chunk)], count_blocks(length), x.device)
        case.check(name, estimator(x, step, packing)[spare:].T, model.half(HALF))


@cases("flow")
def test_flow(case, model):
    (mel,) = model.flow([utterance_of(case, case.params["mask"] == "chunked")], model.run)
    case.check("mel", mel.T, model.half(HALF))


@cases("flow")
@pytest.mark.parametrize("neighbours", [1])
def test_flow_with_its_first_unguided_step_tabulated(case, model, neighbours):
    chunked = case.params["mask"] == "chunked"
    flow, utterance = copy(model.flow), utterance_of(case, chunked)
    batch = [random_utterance(np.random.default_rng(0), 0, 1, chunked)] * neighbours + [utterance]
    flow.fewest_tabulated = 0
    list(flow.tabulate(len(utterance.tokens.ids), model.run, 128, chunked))
    for stride in (1, flow.num_steps):
        *_, (_, mel) = flow.solve(batch, model.run, stride)
        case.check("mel", mel.T, model.half(HALF))
    # The first step is the shortest, so it is also compared alone.
    ours, usual = (torch.cat(next(one.solve(batch, model.run, 1))) for one in (flow, model.flow))
    torch.testing.assert_close(ours, usual, rtol=0, atol=5e-4 if model.fast else 1e-5)
    flow._opening.fill_(torch.nan)
    assert flow([utterance], model.run)[0].isnan().all()
    longer = random_utterance(np.random.default_rng(0), 0, len(utterance.tokens.ids) + 1, chunked)
    for other in (longer, utterance_of(case, not chunked)):
        assert next(flow.solve([utterance, other], model.run, 1))[1].isfinite().all()
    del flow.fewest_tabulated
    assert next(flow.solve([utterance], model.run, 1))[0].isfinite().all()


@cases("flow")
def test_flow_between_poisoned_neighbours(case, model):
    """On a GPU the batch is large enough for the kernels that large batches use."""
    random = np.random.default_rng(0)
    sizes = random.integers(20, 120, (40, 2)) if model.fast else [(2, 3), (1, 1)]
    batch = [random_utterance(random, p, n, i % 2 == 0, np.nan) for i, (p, n) in enumerate(sizes)]
    middle = len(batch) // 2
    batch.insert(middle, utterance_of(case, case.params["mask"] == "chunked"))
    mels = model.flow(batch, model.run)
    assert mels[0].isnan().all()
    case.check("mel", mels[middle].T, model.half(HALF))


@cases("flow", mask="chunked")
def test_a_kept_prefix_gives_the_same_mel(case, model):
    random, flow = np.random.default_rng(0), copy(model.flow)
    flow.fewest_tabulated = 0
    list(flow.tabulate(52, model.run, 128, chunked=True))  # of no use to a solve that fills one
    first = random_utterance(random, 33, 4, chunked=True)
    ids = np.concatenate([first.tokens.ids[:33], random.integers(6561, size=22)])
    second = first._replace(tokens=Tokens(ids, 3, True))
    prefix = flow.prefixes.new(flow.prefix_frames(33))
    _, expected = flow([first._replace(keep=prefix), second], model.run)
    for one in (model.flow, flow):  # without the table, and with it
        (ours,) = one([second._replace(pasts=(prefix,))], model.run)
        torch.testing.assert_close(ours, expected, rtol=0, atol=0.03 if model.fast else 1e-4)
    flow._opening.fill_(torch.nan)
    assert flow([second._replace(pasts=(prefix,))], model.run)[0].isnan().all()
