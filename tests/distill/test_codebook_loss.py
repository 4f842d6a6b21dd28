import json

import numpy as np
import pytest
import torch

from tests.distill.test_reference import FOLDERS
from vocable import InputError
from vocable.distill import CodebookLoss

INDEXES = {folder: json.loads((folder / "index.json").read_bytes()) for folder in FOLDERS}
FORMS = pytest.mark.parametrize("form", ["independent", "joint"])


@FORMS
@pytest.mark.parametrize("folder", [one for one in FOLDERS if "codebook_loss" in INDEXES[one]])
def test_values_and_gradients_are_the_reference(folder, form):
    entry, limits = INDEXES[folder]["codebook_loss"], INDEXES[folder]["tolerances"]
    arrays = {name: torch.tensor(one) for name, one in np.load(folder / entry["arrays"]).items()}
    weights = torch.load(folder / entry["weights"], weights_only=True)
    hidden, codes = arrays["predictor"].requires_grad_(), arrays["teacher_codes"]
    for reduction in "mean", "sum":
        options = {"joint": form == "joint", "joint_width": entry["hidden_channels"]}
        loss = CodebookLoss(hidden.shape[2], codes.shape[2], reduction=reduction, **options)
        assert not loss.load_state_dict(weights, strict=False).missing_keys
        value, expected = loss(hidden, codes), entry["values"][f"{form}_{reduction}"]
        assert value.item() == pytest.approx(expected, rel=limits["codebook_loss_rtol"])
    value.backward()
    within = {"rtol": 0, "atol": limits["codebook_loss_gradient_atol"]}
    for name, tensor in ("predictor", hidden), ("linear2_bias", loss.linear2_bias):
        torch.testing.assert_close(tensor.grad, arrays[f"grad_{name}_{form}"], **within)


@FORMS
def test_every_parameter_gets_a_gradient_even_from_padding_alone(form):
    loss = CodebookLoss(4, 1, joint=form == "joint", joint_width=3, reduction="mean")
    (value := loss(torch.randn(1, 3, 4), torch.full((1, 6, 1), -1))).backward()
    assert value == 0
    assert all(weight.grad is not None for weight in loss.parameters())


@FORMS
@pytest.mark.parametrize("frames_per_step", [1, 2, 3])
def test_a_batch_is_the_sum_of_its_rows(form, frames_per_step):
    torch.manual_seed(0)
    loss = CodebookLoss(4, 2, frames_per_step=frames_per_step, joint=form == "joint")
    hidden, lengths = torch.randn(3, 9, 4), torch.tensor([9, 2, 5])
    codes = torch.randint(256, (3, 9 * frames_per_step - 1, 2), dtype=torch.uint8)
    rows = [
        loss(hidden[[row], :count], codes[[row], : count * frames_per_step])
        for row, count in enumerate(lengths)
    ]
    torch.testing.assert_close(loss(hidden, codes, lengths), sum(rows))


@pytest.mark.parametrize(
    ("hidden", "codes", "message"),
    [
        ((2, 50, 5), torch.zeros(2, 100, 8).long(), "hidden must be"),
        ((2, 50, 4), torch.zeros(2, 100, 8), "must be integers"),
        ((2, 50, 4), torch.zeros(2, 100, 4).long(), "must be integers"),
        ((2, 50, 4), torch.zeros(2, 100, 8, 1).long(), "must be integers"),
        ((2, 50, 4), torch.zeros(2, 50, 8).long(), "do not fit 50 steps"),
    ],
)
def test_bad_input(hidden, codes, message):
    with pytest.raises(InputError, match=message):
        CodebookLoss(4)(torch.zeros(hidden), codes)
