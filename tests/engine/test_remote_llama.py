"""mini's exported language model in a real llama.cpp server."""

import json
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import gguf
import pytest
from safetensors.numpy import load_file

from tests.support.listening import word_error_rate
from tests.support.paths import ROOT
from vocable import Engine, Request, Sampling
from vocable.audio.decode import decode
from vocable.cli import main
from vocable.errors import ModelError
from vocable.export.lm import export_lm

TEXT = "The birch canoe slid on the smooth planks. Glue the sheet to the dark blue background."
PROGRAM = shutil.which("llama-server") or shutil.which(ROOT / ".tools/llama/bin/llama-server")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs llama-server: run .ci/install-llama")


def write_gguf(folder, path):
    config, tokenizer = (
        json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "tokenizer")
    )
    writer = gguf.GGUFWriter(path, "qwen2")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    pieces = {index: token for token, index in tokenizer["model"]["vocab"].items()}
    added = {entry["id"]: entry["content"] for entry in tokenizer["added_tokens"]}
    ids, known = range(config["vocab_size"]), pieces | added
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([known.get(i, f"[PAD{i}]") for i in ids])
    # llama.cpp's converter, too, takes whatever looks like <|this|> for a control token.
    writer.add_token_types([gguf.TokenType["NORMAL" if i in pieces else "CONTROL"] for i in ids])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_eos_token_id(config["eos_token_id"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@contextmanager
def serving(model, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [PROGRAM, "-m", model, "--host", "127.0.0.1", "--port", port, "-t", "1", *options]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([*command, "-c", "4096", "-np", "2", "--log-disable"]) as process:
        try:
            while not is_up(url):
                assert process.poll() is None
                time.sleep(0.05)
            yield url
        finally:
            process.kill()


def is_up(url):
    with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
        return True


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    export_lm(folder / "lm", "mini", dtype="float32")
    return write_gguf(folder / "lm", folder / "mini.gguf")


@pytest.fixture(scope="module")
def url(model):
    with serving(model, "--special", "-ctk", "f32", "-ctv", "f32", "-fa", "off") as url:
        yield url


@pytest.fixture(scope="module")
def remote(url):
    with Engine.load("mini", llm=url, device="cpu", warm_up=False) as engine:
        yield engine


@pytest.fixture(scope="module")
def local():
    with Engine.load("mini", device="cpu", dtype="float32", warm_up=False) as engine:
        yield engine


def test_say_is_intelligible(url, tmp_path):
    text, path = TEXT, tmp_path / "said.wav"
    assert main(["say", text, "-o", str(path), "--model", "mini", "--llm", url, "--seed", "0"]) == 0
    assert word_error_rate([text], [decode(path)[0]]) < 0.15


@pytest.mark.parametrize("penalty", [None, 1.5])
def test_greedy_tokens_are_those_of_the_local_model(remote, local, penalty):
    sampling = Sampling(temperature=0, repetition_penalty=penalty, max_tokens=25)
    theirs, ours = (e.speak(TEXT[:42], sampling=sampling).tokens for e in (remote, local))
    assert list(theirs) == list(ours)


def test_a_seed_repeats_a_take(remote):
    one, again, other = (list(remote.speak("Hello there.", seed=s).tokens) for s in (1, 1, 2))
    assert one == again != other


def test_more_requests_than_the_server_has_slots_each_get_their_length(remote):
    lengths = [5, 70, 12, 9]  # left alone, "Hi." ends well before 70
    requests = [
        Request("Hi.", seed=0, raw=True, sampling=Sampling(min_tokens=n, max_tokens=n))
        for n in lengths
    ]
    assert [len(speech.tokens) for speech in remote.speak_many(requests)] == lengths


def test_a_server_that_hides_speech_tokens_is_explained(model):
    with serving(model) as url, pytest.raises(ModelError, match="--special"):
        Engine.load("mini", llm=url, device="cpu")


def test_a_server_with_another_model_is_refused(url, small_folder):
    with pytest.raises(ModelError, match="holds a model of 7168 tokens"):
        Engine.load(small_folder, llm=url, device="cpu")
