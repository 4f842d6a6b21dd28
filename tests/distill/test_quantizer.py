import re
from pathlib import Path

import pytest
import torch

from tests.kernels.conftest import device, fused  # noqa: F401 (fixtures)
from vocable.errors import InputError, ModelError
from vocable.kernels import plain
from vocable.models.quantizer import Quantizer
from vocable.models.quantizer.search import Search
from vocable.models.quantizer.weights import Weights

FOREIGN = Path(__file__).with_name("reference") / "quantizer_k16.pt"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def weights(num_codebooks, size, dim=24, scale=1.0, shift=0.0):
    """Random centres, whose logits choose the nearest of each codebook."""
    centres = torch.randn(num_codebooks, size, dim, generator=torch.Generator().manual_seed(0))
    bias = -centres.square().sum(2) / 2 - centres.sum(2) * shift / scale
    return Weights(centres * scale + shift / num_codebooks, centres / scale, bias)


def frames(count, dim=24):
    return 2 * torch.randn(count, dim, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("num_bytes", [1, 2, 4, 8, 16, 32])
@pytest.mark.parametrize(("per_byte", "size"), [(1, 256), (2, 16)])
def test_every_size_finds_planted_codes(num_bytes, per_byte, size):
    count = num_bytes * per_byte
    centres, _, bias = weights(count, size, dim=2 * count + 4)
    own = torch.eye(count).repeat_interleave(2, 1)  # two columns each, so that one code is exact
    centres = centres * torch.nn.functional.pad(own, (0, 4))[:, None]
    quantizer = Quantizer(Weights(centres, torch.zeros_like(centres), bias))
    codes = torch.randint(256, (3, num_bytes), generator=torch.Generator().manual_seed(0)).byte()
    x = quantizer.decode(codes)
    assert (quantizer.num_bytes, quantizer.dim) == (num_bytes, x.shape[1])
    assert torch.equal(quantizer.encode(x, refine=1), codes)
    assert not torch.equal(quantizer.encode(x, refine=0), codes)


@pytest.mark.parametrize("where", DEVICES)
def test_a_code_does_not_depend_on_neighbours(where):
    quantizer, x = Quantizer(weights(4, 256).to(where)), frames(300).to(where)
    whole = quantizer.encode(x)
    assert torch.equal(torch.cat([quantizer.encode(p) for p in x.split([1, 0, 170, 129])]), whole)
    x[::2] = torch.nan
    assert torch.equal(quantizer.encode(x)[1::2], whole[1::2])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_any_float_type_layout_and_mode(dtype):
    quantizer, x = Quantizer(weights(4, 16)), frames(50).to(dtype)
    given = x.T.contiguous().T.requires_grad_()
    with torch.autocast("cpu"):
        codes = quantizer.encode(given)
    assert torch.equal(given, x)
    assert torch.equal(codes, Quantizer(weights(4, 16)).encode(x.float()))


@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0.0), (1e3, 1e6)])
def test_sixteen_bits_hold_any_scale(fused, device, scale, shift):  # noqa: F811
    scaled = weights(2, 16, scale=scale, shift=shift).to(device)
    x = (frames(3) * scale + shift).to(device)
    expected = Search(weights(2, 16), plain)(frames(3), 1)
    assert torch.equal(Search(scaled, fused)(x, 1).cpu(), expected)


@pytest.mark.gpu
def test_encoding_does_not_wait_for_the_device():
    quantizer, x = Quantizer(weights(8, 256).to("cuda")), frames(70_000).cuda()
    expected = quantizer.encode(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):  # waiting would be an error here
        found = quantizer.encode(x)
    graph.replay()
    assert torch.equal(found, expected)


def test_saving_keeps_the_format_the_codes_and_the_id(tmp_path):
    foreign, x = Quantizer.load(FOREIGN), frames(20, 40)
    foreign.save(path := tmp_path / "q.pt")
    ours, theirs, again = torch.load(path), torch.load(FOREIGN), Quantizer.load(str(path))
    assert {k: (v.shape, v.dtype) for k, v in ours.items()} == {
        k: (v.shape, v.dtype) for k, v in theirs.items()
    }
    assert re.fullmatch("[0-9a-f]{8}", foreign.id)
    assert bytes(ours["id_buf"]).decode() == again.id == foreign.id
    assert torch.equal(again.encode(x), foreign.encode(x))
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(InputError, match="Cannot write"):
        foreign.save(tmp_path / "absent/q.pt")


def test_the_id_follows_from_the_weights_alone(tmp_path):
    original = Quantizer.load(FOREIGN).id
    for name, tensor in (state := torch.load(FOREIGN)).items():
        torch.save(state | {name: tensor + 1}, tmp_path / name)
        assert (Quantizer.load(tmp_path / name).id == original) == (name == "id_buf")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"centers": torch.zeros(3)}, "not a quantizer"),
        ({"centers": torch.zeros(3, 256, 40)}, "3 codebooks of 256"),
        ({"centers": torch.zeros(1, 16, 40)}, "1 codebooks of 16"),
        ({"centers": torch.zeros(8, 64, 40)}, "8 codebooks of 64"),
        ({"to_logits.bias": torch.zeros(5)}, "wrong shape: to_logits.bias"),
        ({"centers_scale": torch.tensor(100.0)}, "not finite"),
        ({"centers": Path("code")}, "never loads"),
    ],
)
def test_bad_weights(tmp_path, change, message):
    torch.save(torch.load(FOREIGN) | change, tmp_path / "q.pt")
    with pytest.raises(ModelError, match=message):
        Quantizer.load(tmp_path / "q.pt")


def test_bad_files(tmp_path):
    (tmp_path / "cut.pt").write_bytes(FOREIGN.read_bytes()[:5000])
    for name, message in ("cut.pt", "damaged"), ("absent.pt", "no quantizer"), ("", "no quantizer"):
        with pytest.raises(ModelError, match=message):
            Quantizer.load(tmp_path / name)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda q: q.encode(frames(2, 25)), r"\[frames, 24\].*\[2, 25\]"),
        (lambda q: q.encode(frames(2)[0]), r"\[frames, 24\]"),
        (lambda q: q.encode(frames(2).long()), "floating-point"),
        (lambda q: q.encode(frames(2).to("meta")), "quantizer is on cpu"),
        (lambda q: q.encode(frames(2), refine=-1), "0 or more"),
        (lambda q: q.decode(torch.zeros(2, 4).byte()), r"\[frames, 2\]"),
        (lambda q: q.decode(torch.full((2, 2), -100)), "uint8"),
        (lambda q: q.error(frames(0)), "two differ"),
        (lambda q: q.error(frames(1)), "two differ"),
        (lambda q: q.error(frames(3) / 0), "finite"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call(Quantizer(weights(4, 16)))
