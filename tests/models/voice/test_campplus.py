from collections import Counter

import onnx
import torch

from vocable.audio.features import kaldi_fbank
from vocable.models.voice.campplus_weights import generate_campplus, read_campplus
from vocable.models.voice.onnx_file import OnnxFile
from vocable.models.voice.probe import probe_waves
from vocable.models.voice.runtime import OnnxSpeakerModel


def random_fbanks(*lengths, device):
    """Drifting over time, so that segments have different means."""
    generator = torch.Generator().manual_seed(0)
    return [
        (torch.randn(n, 80, generator=generator) * torch.linspace(1, 4, n)[:, None]).to(device)
        for n in lengths
    ]


def test_the_test_graph_has_the_counts_of_the_released_one(campplus_path):
    graph = onnx.load(campplus_path).graph
    kinds = Counter(node.op_type for node in graph.node)
    assert (len(graph.initializer), kinds["Conv"], kinds["BatchNormalization"]) == (617, 225, 56)


def test_vectors_equal_those_of_onnxruntime_batched_and_alone(campplus_path, device):
    file = OnnxFile(campplus_path)
    module = read_campplus(file, device)
    fbanks = random_fbanks(3, 4, 57, 199, 200, 201, 202, 451, device=device)
    expected = OnnxSpeakerModel(file).embed(fbanks)
    assert (expected[-1] - expected[-2]).abs().max() > 0.05
    torch.testing.assert_close(module.embed(fbanks), expected, atol=2e-4, rtol=0)
    alone = [module.embed([fbank])[0] for fbank in fbanks]
    torch.testing.assert_close(alone, expected, atol=2e-4, rtol=0)


def test_nan_stays_in_its_own_item(campplus_path, device):
    module = read_campplus(OnnxFile(campplus_path), device)
    first, poisoned, last = random_fbanks(200, 200, 30, device=device)
    batched = module.embed([first, poisoned.fill_(torch.nan), last])
    assert batched[1].isnan().all()
    torch.testing.assert_close(batched[::2], module.embed([first, last]), atol=2e-4, rtol=0)


def test_generated_weights_give_distinct_vectors_near_one(device):
    fbanks = kaldi_fbank([wave.to(device) for wave in probe_waves()[:2]])
    first, second = generate_campplus(device).embed(fbanks)
    assert 0.3 < first.std() < 3
    assert (first - second).std() > 0.01
