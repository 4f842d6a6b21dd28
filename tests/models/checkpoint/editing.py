"""Altering a checkpoint's files, and hearing the loader's complaint."""

import json
from contextlib import contextmanager

import pytest
import safetensors.torch
import torch

from vocable.errors import ModelError
from vocable.models.checkpoint.load import load_checkpoint


def refusal(model, **options):
    with pytest.raises(ModelError) as caught:
        load_checkpoint(model, **options)
    message = str(caught.value)
    assert "\n" not in message
    return message


@contextmanager
def editing(path):
    """Yield the contents of a JSON, torch or safetensors file, and write them back."""
    if path.suffix == ".json":
        contents = json.loads(path.read_bytes())
        yield contents
        path.write_text(json.dumps(contents))
    elif path.suffix == ".pt":
        contents = torch.load(path, weights_only=True)
        yield contents
        torch.save(contents, path)
    else:
        contents = safetensors.torch.load(path.read_bytes())
        yield contents
        safetensors.torch.save_file(contents, path)


def rewrite(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def assert_same_tensors(actual, expected):
    torch.testing.assert_close(dict(actual), dict(expected), rtol=0, atol=0)
