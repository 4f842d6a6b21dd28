"""The trainable networks against those that speak, and what no reference covers: the draws."""

import numpy as np
import pytest
import safetensors.numpy
import torch

from vocable.kernels import plain
from vocable.kernels.packing import Member, Packing, count_blocks
from vocable.models.flow import Flow, FlowInput
from vocable.models.layers import Placement
from vocable.models.lm import LanguageModel
from vocable.models.runner import Runner
from vocable.models.token_encoder import Tokens
from vocable.models.trainable.flow import FlowBatch, FlowExample
from vocable.models.trainable.rows import Size
from vocable.training.graphs import Graphs
from vocable.training.optimizer import Optimizer
from vocable.tuning.examples import Example
from vocable.tuning.parts import build_part, draw_flow

CPU = Placement(torch.device("cpu"), torch.float32, plain)


def example(random, folder, num_tokens, num_text=6):
    mel, path = random.normal(-5, 2, (2 * num_tokens, 80)), folder / str(num_tokens)
    safetensors.numpy.save_file({"mel": mel.astype(np.float32)}, path)
    text, tokens = random.integers(500, size=num_text), random.integers(6561, size=num_tokens)
    vector = random.standard_normal(192, np.float32)
    return Example("", "", "", None, [], text.tolist(), tokens, vector, path, num_tokens / 25)


@torch.no_grad()
def test_the_language_model_gives_the_logits_of_inference(checkpoint, tmp_path):
    one = example(np.random.default_rng(0), tmp_path, 40)
    trainable = build_part("lm", checkpoint, False).network
    lm = LanguageModel(checkpoint.lm, CPU)
    given = trainable.example([], one.text_ids, one.tokens.tolist(), interleave=False)
    ids, at = torch.tensor(given.ids), torch.arange(count := len(given.ids))
    packing = Packing.build([Member(0, count, chunk=1)], count_blocks(count), CPU.device)
    expected = lm.logits(lm.prefill(ids, at, at, packing, lm.new_cache(count)))[-41:]
    torch.testing.assert_close(
        trainable.logits(trainable.pack([given]))[0], expected, atol=2e-4, rtol=0
    )


@pytest.mark.parametrize("is_chunked", [False, True])
@torch.no_grad()
def test_solving_with_the_trainable_flow_gives_the_mel_of_inference(
    checkpoint, tmp_path, is_chunked
):
    one, family = example(np.random.default_rng(1), tmp_path, 37), checkpoint.family
    flow = Flow(checkpoint.flow, CPU, family.encoder, family.estimator)
    given = FlowInput(Tokens(one.tokens, 0, is_chunked), prompt := one.mel()[:20], one.vector)
    trainable, mel = build_part("flow", checkpoint, False).network.eval(), flow.noise[:74].numpy()
    known, time = np.pad(prompt, ((0, 54), (0, 0))), 0.0
    for size in flow.step_sizes.tolist():
        noise = (mel - time * known) / (1 - (1 - 1e-6) * time)  # so that the noisy mel is `mel`
        both = [FlowExample(one.tokens, known, one.vector, noise, time, 20, d) for d in (0, 1)]
        packed = trainable.pack(FlowBatch(both, is_chunked))
        guided, unguided = trainable.velocities(packed)[0].chunk(2)
        mel, time = mel + size * unguided.lerp(guided, 1 + flow.guidance).numpy(), time + size
    np.testing.assert_allclose(mel[20:], flow([given], Runner())[0], atol=2e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["lm", "flow"])
@torch.no_grad()
def test_an_example_has_the_same_losses_whatever_it_is_packed_with(
    checkpoint, tmp_path, name, seed
):
    random, part = np.random.default_rng(seed), build_part(name, checkpoint, False)
    lengths = random.choice(np.arange(1, 70), 3, replace=False)
    batch = part.draw([example(random, tmp_path, n) for n in lengths], random)
    if name == "lm":
        alone = [[one] for one in batch]
    else:
        alone = [batch._replace(examples=[one]) for one in batch.examples]
    network = part.network.eval()
    torch.testing.assert_close(
        network(batch), torch.cat([*map(network, alone)]), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ["lm", "flow"])
def test_padding_and_graphs_change_no_loss_or_gradient(checkpoint, tmp_path, name, device):
    random, part = np.random.default_rng(0), build_part(name, checkpoint, True)
    network = part.network.to(device).eval()
    weights = Optimizer(network, torch.float32).weights.values()

    def learn(packed):
        (loss := network.losses(packed).sum() / packed.tensors[0]).backward()
        return loss.detach()

    def outcome(loss):
        gradient = torch.cat([weight.grad.flatten() for weight in weights])
        network.zero_grad(set_to_none=False)
        return loss.item(), gradient

    padded, fit = learn, lambda lengths: Size.padded(lengths, 200)
    plans = [[30, 1, 41], [70, 55]]
    if device == "cuda":  # sizes that recur in turn, before and after the rows have to grow
        padded = Graphs(learn)
        fit, plans = padded.fit, [[30, 41], [20, 9, 3], [70], [33], [70, 69, 50], [5, 6], [66, 2]]
    for lengths in plans:
        batch = part.draw([example(random, tmp_path, n) for n in lengths], random)
        loss, gradient = outcome(padded(network.pack(batch, fit)))
        exact_loss, exact = outcome(learn(network.pack(batch)))
        assert loss == pytest.approx(exact_loss, rel=1e-5)
        assert (gradient - exact).norm() < 1e-4 * exact.norm()


@pytest.mark.gpu
def test_a_graphs_dropout_follows_the_seed(checkpoint, tmp_path):
    random, part = np.random.default_rng(0), build_part("flow", checkpoint, False)
    flow, batch = part.network.cuda(), part.draw([example(random, tmp_path, 30)], random)
    graphs, losses = Graphs(lambda packed: flow.losses(packed).sum().detach()), []
    for seed in 0, 0, 1, 0:
        torch.manual_seed(seed)
        losses.append(graphs(flow.pack(batch, graphs.fit)).item())
    assert losses[1] == losses[3] != losses[2]


@pytest.mark.parametrize("name", ["lm", "flow"])
def test_only_the_flow_has_dropout_and_all_but_the_frozen_get_gradients(checkpoint, tmp_path, name):
    random, part = np.random.default_rng(0), build_part(name, checkpoint, False)
    batch = part.draw([example(random, tmp_path, 30)], random)
    first, second = part.network(batch), part.network(batch)
    assert torch.equal(first, second) == (name == "lm")
    first.mean().backward()
    without = [n.rsplit(".", 2)[1] for n, w in part.network.named_parameters() if w.grad is None]
    assert without == (
        ["embed_tokens"] if name == "lm" else ["rotary_embed"] * bool(checkpoint.family.prefix)
    )


def test_the_odds_of_each_draw(checkpoint, tmp_path):
    random = np.random.default_rng(0)
    one = example(random, tmp_path, 20)
    batches = [draw_flow([one, one], random) for _ in range(500)]
    drawn = [own for batch in batches for own in batch.examples]
    assert np.mean([batch.is_chunked for batch in batches]) == pytest.approx(0.5, abs=0.07)
    assert np.mean([own.is_dropped for own in drawn]) == pytest.approx(0.2, abs=0.04)
    known = np.array([own.num_known for own in drawn])
    assert (set(known), np.mean(known > 0)) == ({*range(13)}, pytest.approx(6 / 13, abs=0.05))
    quartiles = np.quantile([own.time for own in drawn], [0.25, 0.5, 0.75])
    assert quartiles == pytest.approx([0.25, 0.5, 0.75], abs=0.05)
    assert np.std([own.noise for own in drawn], 0).mean() == pytest.approx(1, abs=0.01)
    sequences = build_part("lm", checkpoint, False).draw([one] * 1000, random)
    fills = [checkpoint.family.fill_class in own.targets for own in sequences]
    assert np.mean(fills) == pytest.approx(0.5, abs=0.05)
