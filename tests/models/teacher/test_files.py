import json
import os
import shutil
import subprocess
import sys
import threading

import pytest
import safetensors.torch
import torch
import transformers

from tests.models.checkpoint.mock_hub import MockHub
from tests.models.teacher.signals import EXACT, error, noise
from tests.models.teacher.tiny import LARGE, build, edit, expected, load, save
from tests.support.paths import ROOT
from vocable import InputError, ModelError
from vocable.models.teacher import describe_teacher

(WAVE,) = noise(2000)
WEIGHTS = "model.safetensors"


@pytest.fixture(scope="module")
def model():
    return build("wav2vec2", **LARGE)


@pytest.fixture(scope="module")
def original(model, tmp_path_factory):
    return save(model, tmp_path_factory.mktemp("original"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "teacher")


def describe(folder, layer=None):
    return describe_teacher(str(folder), layer)


def take_tensors(folder):
    tensors = {name: t.clone() for name, t in safetensors.torch.load_file(folder / WEIGHTS).items()}
    (folder / WEIGHTS).unlink()
    return tensors


def as_shards(model, folder):
    (folder / WEIGHTS).unlink()
    model.save_pretrained(folder, max_shard_size="100KB")
    assert len(list(folder.glob("model-*"))) > 1


def as_old_pickle(model, folder):
    spellings = {"original0": "weight_g", "original1": "weight_v"}
    tensors = dict(model.state_dict())
    for new, old in spellings.items():
        prefix = "wav2vec2.encoder.pos_conv_embed.conv."
        tensors[prefix + old] = tensors.pop(f"{prefix}parametrizations.weight.{new}")
    (folder / WEIGHTS).unlink()
    torch.save(tensors, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)


def as_pickled_shards(model, folder):
    (folder / WEIGHTS).unlink()
    tensors = model.state_dict()
    places = {name: f"pytorch_model-{i % 2}.bin" for i, name in enumerate(tensors)}
    for file in set(places.values()):
        torch.save({name: t for name, t in tensors.items() if places[name] == file}, folder / file)
    edit(folder / "pytorch_model.bin.index.json", weight_map=places)


def as_bare_encoder(model, folder):
    model.wav2vec2.save_pretrained(folder)


@pytest.mark.parametrize("store", [as_shards, as_old_pickle, as_pickled_shards, as_bare_encoder])
def test_every_form_is_the_same_teacher(store, model, original, folder):
    store(model, folder)
    teacher = load(folder)
    assert teacher.info.identity == describe(original).identity
    assert teacher.info.has_ctc == (store is not as_bare_encoder)
    assert torch.equal(teacher.embed([WAVE])[0], load(original).embed([WAVE])[0])


@pytest.mark.parametrize("head", ["ForPreTraining", "ForXVector"])
def test_other_heads_are_left_out(head, tmp_path):
    model = build("wav2vec2", head, tdnn_dim=(8,) * 5)
    teacher = load(save(model, tmp_path))
    assert not teacher.info.has_ctc
    assert error(teacher.embed([WAVE])[0], expected(model.wav2vec2, WAVE, 3)[0]) < EXACT


def test_the_identity_follows_weights_and_settings(folder):
    seen = [describe(folder).identity]
    tensors = take_tensors(folder)
    tensors["wav2vec2.encoder.layers.1.attention.q_proj.weight"][3, 3] += 1e-3
    safetensors.torch.save_file(tensors, folder / WEIGHTS)
    seen.append(describe(folder).identity)
    edit(folder / "config.json", do_stable_layer_norm=False)
    seen.append(describe(folder).identity)
    edit(folder / "preprocessor_config.json", do_normalize=False)
    assert len({*seen, describe(folder).identity}) == 4


def test_a_processor_s_settings_are_read(model, folder):
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=False)
    tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json")
    transformers.Wav2Vec2Processor(extractor, tokenizer).save_pretrained(folder)
    wanted, _ = expected(model, WAVE, 3, normalise=False)
    assert error(load(folder).embed([WAVE])[0], wanted) < EXACT


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_type": "whisper"}, "model_type is 'whisper', but a teacher is one of 'hubert'"),
        ({"hidden_act": "relu"}, "hidden_act is 'relu'"),
        ({"feat_extract_activation": "gelu_new"}, "feat_extract_activation is 'gelu_new'"),
        ({"feat_extract_norm": "batch"}, "feat_extract_norm is 'batch'"),
        ({"add_adapter": True}, "add_adapter is True"),
        ({"adapter_attn_dim": 16}, "adapter_attn_dim is 16"),
        ({"quantization_config": {"bits": 4}}, "quantization_config is"),
        ({"conv_stride": [5, 2, 2, 2, 2, 2, 4]}, "conv_stride .* 50 frames a second, not 25"),
        ({"conv_kernel": [10, 3, 3, 3, 3, 2, 3]}, "conv_kernel .* 400 samples, not 560"),
        ({"conv_dim": [8]}, "conv_dim .* 7 numbers"),
        ({"num_attention_heads": 5}, "num_attention_heads is 5"),
        ({"model_type": "wavlm", "num_buckets": 2}, "num_buckets is 2"),
        ({"num_hidden_layers": 5}, "missing: encoder.layers.4."),
        ({"num_hidden_layers": 3}, "unexpected: encoder.layers.3."),
        ({"intermediate_size": 40}, r"intermediate_dense.bias is \[48\] instead of \[40\]"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(folder, settings, message):
    edit(folder / "config.json", **settings)
    with pytest.raises(ModelError, match=message):
        describe(folder)


def test_another_sample_rate_is_refused(folder):
    edit(folder / "preprocessor_config.json", sampling_rate=24_000)
    with pytest.raises(ModelError, match="sampling_rate is 24000"):
        describe(folder)


@pytest.mark.parametrize("layer", [0, -1, 5])
def test_layers_count_from_one(original, layer):
    with pytest.raises(InputError, match=f"no layer {layer}: its layers are 1 to 4"):
        describe(original, layer)


def test_broken_weights_are_named(model, folder):
    as_shards(model, folder)
    first, second, *_ = sorted(folder.glob("model-*"))
    for content, message in [
        (first.read_bytes(), "repeats the tensor"),
        (first.read_bytes()[:-9], "damaged or cut short"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointers"),
    ]:
        second.write_bytes(content)
        with pytest.raises(ModelError, match=message):
            describe(folder)
    second.unlink()
    with pytest.raises(ModelError, match=f"lacks {second.name}"):
        describe(folder)
    (folder / f"{WEIGHTS}.index.json").unlink()
    with pytest.raises(ModelError, match=r"neither model\.safetensors nor pytorch_model\.bin"):
        describe(folder)


def test_a_pickle_runs_no_code(folder):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    torch.save(take_tensors(folder) | {"trap": Trap()}, folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match="objects other than tensors"):
        describe(folder)
    assert not (folder / "ran").exists()


def test_owners_of_the_fairseq_file_are_told_of_the_default(tmp_path):
    stem = "hubert_xtralarge_ll60k_finetune_ls960"
    (tmp_path / "hubert.pt").touch()
    for name in (tmp_path / "hubert.pt", tmp_path, stem):
        with pytest.raises(InputError, match=f"{stem}.pt is the same model as .*xlarge-ls960-ft"):
            describe(name)


def test_what_is_no_teacher_is_refused(original, tmp_path):
    for name, message in [
        (tmp_path / "absent", "there is no teacher folder"),
        ("", "there is no teacher folder"),
        (tmp_path, "it has no config.json"),
        (original / WEIGHTS, "is a file; give the folder"),
    ]:
        with pytest.raises(InputError, match=message):
            describe(name)


SCRIPT = """
import sys
sys.modules["transformers"] = None
from vocable import InputError
from vocable.models.teacher import describe_teacher
for name, layer in [("a/both", 1), ("a/shards", 1), ("a/pickle", 1), ("a/shallow", 36)]:
    try:
        print(describe_teacher(name, layer).identity)
    except InputError as error:
        print(error)
"""


def test_one_form_is_fetched_quietly_and_without_transformers(model, original, tmp_path):
    names = ("both", "shards", "pickle", "shallow")
    folders = {f"a/{name}": shutil.copytree(original, tmp_path / name) for name in names}
    as_shards(model, folders["a/shards"])
    as_old_pickle(model, folders["a/pickle"])
    for name in ("a/both", "a/shards"):
        shutil.copy(folders["a/pickle"] / "pytorch_model.bin", folders[name])
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    with MockHub(folders) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.05,), daemon=True).start()
        env |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "cache"), "no_proxy": "127.0.0.1"}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(ROOT / "src")}
        command = [sys.executable, "-c", SCRIPT]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        hub.shutdown()
    assert done.stderr == ""
    assert done.stdout.splitlines() == [
        *[describe(original).identity] * 3,
        "a/shallow has no layer 36: its layers are 1 to 4",
    ]
    index = json.loads((folders["a/shards"] / f"{WEIGHTS}.index.json").read_text())
    weights = [name for name in hub.downloaded if not name.endswith(".json")]
    assert sorted(weights) == sorted({WEIGHTS, "pytorch_model.bin", *index["weight_map"].values()})
