"""Tiny random teachers, saved and run by transformers."""

import json

import torch
import transformers

from vocable.models.teacher import Teacher, describe_teacher

CPU = torch.device("cpu")
CLASSES = {"hubert": "Hubert", "wav2vec2": "Wav2Vec2", "wavlm": "WavLM"}
LARGE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
TOKENS = ["<pad>", "<s>", "</s>", "<unk>", "|", "A", "B", "'"]
SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "conv_dim": (24, 16, 16, 16, 16, 16, 20),
    "num_conv_pos_embedding_groups": 4,
    "vocab_size": len(TOKENS),
    "num_buckets": 16,
    "max_bucket_distance": 20,
}


def build(kind="hubert", head="ForCTC", **settings):
    """Every tensor is random, so that one that is left out or misplaced shows."""
    torch.manual_seed(0)
    config = getattr(transformers, f"{CLASSES[kind]}Config")(**SIZES | settings)
    model = getattr(transformers, CLASSES[kind] + head)(config).eval().requires_grad_(False)
    for name, tensor in model.state_dict().items():
        if name.endswith(("norm.weight", "running_var", "original0", "const")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, tensor[0].numel() ** -0.5 if tensor.ndim > 1 else 0.1)
    return model


def save(model, folder, **options):
    model.save_pretrained(folder, **options)
    (folder / "vocab.json").write_text(json.dumps({text: i for i, text in enumerate(TOKENS)}))
    return folder


def edit(path, **settings):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


def load(folder, layer=None, device=CPU, **options):
    return Teacher(describe_teacher(str(folder), layer), device, **options)


def expected(model, wave, layer, normalise=True):
    """What leaves the block, and the model's own output."""
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=normalise)
    samples = extractor(wave, sampling_rate=16_000, return_tensors="pt").input_values
    seen = []
    block = model.base_model.encoder.layers[layer - 1]
    with block.register_forward_hook(lambda _, __, out: seen.append(out)), torch.no_grad():
        output = model(samples.to(model.dtype))[0][0]
    return (seen[0][0] if isinstance(seen[0], tuple) else seen[0])[0], output
