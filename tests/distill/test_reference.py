"""Against multi_quantization's recorded outputs: ours, and the set in VOCABLE_MVQ_REFERENCE."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from vocable.models.quantizer import Quantizer
from vocable.models.quantizer.weights import read

FOLDERS = [Path(__file__).with_name("reference")]
if named := os.environ.get("VOCABLE_MVQ_REFERENCE"):
    FOLDERS.append(Path(named).parent if Path(named).is_file() else Path(named))


def cases():
    for number, folder in enumerate(FOLDERS):
        index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
        for entry in index["quantizers"]:
            for passes in entry["by_refine_passes"]:
                name = f"{number}-{entry['checkpoint']}-{passes}"
                yield pytest.param(Case(folder, index, entry, passes), id=name)


class Case:
    def __init__(self, folder, index, entry, passes):
        self.folder, self.index, self.entry, self.passes = folder, index, entry, int(passes)
        self.path, self.limits = folder / entry["checkpoint"], index["tolerances"]
        self.terms = entry["by_refine_passes"][passes]

    def __getitem__(self, name):
        with np.load(self.folder / self.entry["arrays"]) as arrays:
            return torch.from_numpy(arrays[name.replace("_R", f"_{self.passes}")])


pytestmark = pytest.mark.parametrize("case", list(cases()))


def test_files_are_the_recorded_ones(case):
    for name in case.entry["checkpoint"], case.entry["arrays"]:
        found = hashlib.sha256((case.folder / name).read_bytes()).hexdigest()
        assert found == case.index["sha256"][name]


def test_codes(case):
    codes = Quantizer.load(case.path).encode(case["x"], case.passes)
    assert (codes.dtype, codes.shape) == (torch.uint8, case["codes_R"].shape)
    identical = (codes == case["codes_R"]).all(1).float().mean()
    assert identical >= case.limits["float32_min_fraction_of_frames_with_identical_codes"]


def test_decoding(case):
    within = {"rtol": 0, "atol": case.limits["decode_and_data_mean_atol"]}
    decoded = Quantizer.load(case.path).decode(case["codes_R"])
    torch.testing.assert_close(decoded, case["decoded_R"], **within)
    torch.testing.assert_close(read(case.path).centres.mean(1).sum(0), case["data_mean"], **within)


def test_loss_terms(case):
    """Our trainer has no such loss, but these pin the meaning of every stored weight."""
    x, indexes, (centres, weight, bias) = case["x"], case["indexes_R"].long(), read(case.path)
    size, decoded = bias.shape[1], Quantizer.load(case.path).decode(case["codes_R"])
    logprobs = (torch.einsum("fd,nkd->fnk", x, weight) + bias).log_softmax(2)

    def entropy_lost(shares):
        return 1 - torch.special.entr(shares.mean(0)).sum(1).mean() / np.log(size)

    spread = (x - centres.mean(1).sum(0)).square().sum()
    found = {
        "relative_reconstruction": (x - decoded).square().sum() / spread,
        "logprob": -logprobs.gather(2, indexes[..., None]).mean(),
        "logits_entropy": entropy_lost(logprobs.exp()),
        "index_entropy": entropy_lost(torch.eye(size)[indexes]),
    }
    for name, value in found.items():
        assert float(value) == pytest.approx(
            case.terms[name],
            rel=case.limits["quantizer_loss_terms_rtol_given_identical_codes"],
            abs=case.limits["quantizer_loss_terms_atol_given_identical_codes"],
        ), name


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_error(case, device):
    x, limit = case["x"], case.limits["other_search_or_precision_max_error_ratio_to_5_passes"]
    expected = float((x - case["decoded_R"]).square().sum() / (x - x.mean(0)).square().sum())
    found = Quantizer.load(case.path, device).error(x.to(device), case.passes)
    assert found == pytest.approx(expected, rel=limit - 1)
