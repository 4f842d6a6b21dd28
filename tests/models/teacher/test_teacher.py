import itertools

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models.teacher.signals import EXACT, HALF, error, noise
from tests.models.teacher.tiny import CLASSES, CPU, LARGE, build, edit, expected, load, save
from vocable import InputError
from vocable.audio.decode import decode
from vocable.audio.resample import resample
from vocable.models.checkpoint.folder import MINI
from vocable.models.teacher import Teacher, attention, describe_teacher, layout
from vocable.models.teacher import teacher as module
from vocable.models.teacher.config import Config

WAVES = noise(400, 9999, 719, 720, 3200)
VARIANTS = [
    (kind, {"feat_extract_norm": norm, "do_stable_layer_norm": pre, "conv_bias": pre})
    for kind, norm, pre in itertools.product(CLASSES, ("group", "layer"), (False, True))
] + [
    ("hubert", {"feat_proj_layer_norm": False, "conv_pos_batch_norm": True}),
    ("hubert", LARGE | {"num_conv_pos_embeddings": 19, "layer_norm_eps": 0.1}),
    ("wav2vec2", {"conv_dim": (8,) * 3, "conv_kernel": (20, 7, 5), "conv_stride": (10, 8, 4)}),
    ("wavlm", LARGE | {"conv_dim": (8, 8), "conv_kernel": (16, 25), "conv_stride": (16, 20)}),
]


def assert_matches(teacher, model, waves, tolerance, **options):
    for wave, found in zip(waves, teacher.embed(waves), strict=True):
        assert (found.dtype, len(found)) == (torch.float32, (len(wave) - 400) // 320 + 1)
        assert error(found, expected(model, wave, teacher.info.layer, **options)[0]) < tolerance


@pytest.mark.parametrize(("kind", "variant"), VARIANTS)
def test_each_variant_matches_transformers(kind, variant, tmp_path):
    model = build(kind, **variant)
    assert_matches(load(save(model, tmp_path)), model, WAVES, EXACT)
    last = load(tmp_path, 4, whole=True)
    assert_matches(last, model, WAVES[1:2], EXACT)
    tokenizer = transformers.Wav2Vec2CTCTokenizer(tmp_path / "vocab.json")
    said = tokenizer.decode(expected(model, WAVES[1], 4)[1].argmax(1))
    assert last.transcribe(WAVES)[1] == said


@pytest.mark.parametrize("kind", ["hubert", "wavlm"])
@pytest.mark.parametrize("variant", [{}, LARGE], ids=["base", "large"])
def test_16_bits_stay_close(kind, variant, half_device, tmp_path):
    model = build(kind, **variant)
    waves = [*WAVES, np.zeros(800, np.float32)]
    assert_matches(load(save(model, tmp_path), device=half_device), model, waves, HALF)


@pytest.mark.parametrize("variant", [{}, LARGE], ids=["base", "large"])
@pytest.mark.parametrize("gain", [1e-3, 1e6])
def test_16_bits_take_unnormalised_waves_of_any_loudness(variant, gain, half_device, tmp_path):
    model = build(**variant)
    edit(save(model, tmp_path) / "preprocessor_config.json", do_normalize=False)
    teacher = load(tmp_path, device=half_device)
    assert_matches(teacher, model, [WAVES[1] * gain], HALF, normalise=False)


def test_16_bits_hold_a_residual_stream_beyond_float16(half_device, tmp_path):
    model = build(**LARGE)
    model.hubert.encoder.layers[0].feed_forward.output_dense.weight[5] *= 2e5
    assert expected(model, WAVES[1], 3)[0].abs().max() > 2 * torch.finfo(torch.float16).max
    (found,) = load(save(model, tmp_path), device=half_device).embed(WAVES[1:2])
    wanted = expected(model, WAVES[1], 3)[0]
    assert (found.cpu() - wanted).norm() < HALF * wanted.norm()


def test_long_clips_are_taken_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_sizes", lambda device: (1.0, 7))
    monkeypatch.setattr(attention, "_BIASES_HELD", 200)
    model = build("wavlm")
    assert_matches(load(save(model, tmp_path)), model, [*WAVES, *noise(70_000)], EXACT)


def test_flash_attention_is_given_each_clip_s_own_frames(tmp_path, monkeypatch):
    """The real operator checks the call, and a plain kernel stands in for the GPU's."""
    calls = []

    def kernel(q, k, v, query_bounds, key_bounds, max_q, max_k, dropout, causal, debug, **options):
        assert (query_bounds.dtype, dropout, causal, options) == (torch.int32, 0, False, {})
        lengths = query_bounds.diff().tolist()
        assert key_bounds.diff().tolist() == lengths
        assert max_q == max_k == max(lengths)
        assert all(x.stride(2) == 1 for x in (q, k, v))
        calls.append(lengths)
        clips = zip(*(x.transpose(0, 1).split(lengths, 1) for x in (q, k, v)), strict=True)
        y = torch.cat([torch.nn.functional.scaled_dot_product_attention(*c) for c in clips], 1)
        return y.transpose(0, 1).contiguous(), *(torch.empty(0) for _ in range(4))

    monkeypatch.setattr(attention, "has_flash", lambda *_: True)
    model = build(**LARGE)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_flash_attention_forward", kernel, "CPU")
        assert_matches(load(save(model, tmp_path)), model, WAVES[1:], EXACT)
    assert calls == [[30, 9, 2, 1]] * 3


@pytest.fixture(scope="module", params=[("wav2vec2", {}), ("wavlm", LARGE)], ids=["base", "large"])
def teacher(request, tmp_path_factory):
    kind, variant = request.param
    return load(save(build(kind, **variant), tmp_path_factory.mktemp("teacher")))


@settings(max_examples=15)
@given(st.lists(st.integers(400, 6000), min_size=2, max_size=5), st.sampled_from([1e4, np.nan]))
def test_a_clip_ignores_its_neighbours(teacher, lengths, factor):
    wave, *others = noise(*lengths)
    before = wave.copy()
    together = teacher.embed([others[0] * factor, wave, *others[1:]])[1]
    assert error(together, teacher.embed([wave])[0]) < EXACT
    assert np.array_equal(wave, before)


@pytest.mark.parametrize("shape", [(399,), (600 * 16_000 + 1,), (800, 2)])
def test_waves_beyond_the_limits_are_refused(teacher, shape):
    assert teacher.embed([]) == []
    with pytest.raises(InputError, match="one channel of 400 samples to 10 minutes"):
        teacher.embed([WAVES[0], np.zeros(shape, np.float32)])


def test_transcribing_needs_the_whole_and_a_head(teacher, tmp_path):
    assert len(teacher._network.blocks) == 3
    with pytest.raises(InputError, match="whole=True"):
        teacher.transcribe(WAVES)
    with pytest.raises(InputError, match="has no CTC head"):
        load(save(build(head="Model"), tmp_path), whole=True).transcribe(WAVES)


@pytest.fixture(scope="module")
def speech():
    names = ("john", "ljspeech")
    clips = (decode(MINI / f"prompts/{name}.wav", max_duration_s=30) for name in names)
    return [resample(samples, rate, 16_000)[:48_000] for samples, rate in clips]


def test_real_speech_matches_transformers(speech):
    info = describe_teacher("facebook/wav2vec2-base-960h", None)
    # Stored codes record the identity, so it is a format.
    assert (info.identity, info.layer, info.dim, info.has_ctc) == ("7d2d19ef52e6fb8d", 9, 768, True)
    # On some processors its float32 strays 2e-4 from this.
    model = transformers.Wav2Vec2ForCTC.from_pretrained(info.folder).double()
    tokenizer = transformers.AutoTokenizer.from_pretrained(info.folder)
    hidden, logits = zip(*(expected(model, wave, 9) for wave in speech), strict=True)
    teacher = Teacher(info, CPU, whole=True)
    assert max(map(error, teacher.embed(speech), hidden)) < EXACT
    texts = teacher.transcribe(speech)
    assert texts == [tokenizer.decode(scores.argmax(1)) for scores in logits]
    assert texts[0].startswith("WE WALKED ALONG THE RIVER")


def test_the_stand_in_has_the_size_of_hubert_xlarge():
    info = describe_teacher("standin", None)
    assert (info.layer, info.dim, info.has_ctc) == (36, 1280, False)
    large = {"hidden_size": 1280, "num_hidden_layers": 48, "num_attention_heads": 16}
    with torch.device("meta"):
        config = transformers.HubertConfig(intermediate_size=5120, **large, **LARGE)
        state = transformers.HubertModel(config).state_dict()
    ours = {layout.plain_name(name): tuple(t.shape) for name, t in state.items()}
    del ours[None]
    assert layout.shapes(Config()) == ours
