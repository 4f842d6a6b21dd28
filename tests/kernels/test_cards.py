import json
import os
import subprocess
import sys

import pytest

from tests.kernels.cards import CARDS
from tests.support.paths import ROOT

KERNELS = {
    *("_linear", "_normalise", "_activate", "_attention", "_carry_context"),
    *("_rotate_and_store", "_paged_attention", "_sample", "_refine"),
    *("_grouped_conv", "_modulate", "_rotate_first_head"),
    *("_mix_sines", "_analyse", "_synthesise"),
}
HOPPERS_KERNELS = {"_part", "_add_parts", "_finish_block", "_split", "_conv", "_narrow", "_gate"}


@pytest.mark.parametrize("card", CARDS)
def test_the_kernels_compile_and_fit(fused, card, tmp_path):
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "TRITON_INTERPRET": "0",
        "TRITON_DEFAULT_FP_FUSION": "0",  # as from Triton 3.10
        "TRITON_CACHE_DIR": str(tmp_path),
    }
    command = [sys.executable, "-m", "tests.kernels.cards", card]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    compiled = json.loads(done.stdout)
    wanted = KERNELS | HOPPERS_KERNELS if card == "sm_90" else KERNELS
    assert {name for name, _ in compiled} == wanted
    assert [name for name, shared in compiled if shared > CARDS[card].shared_bytes] == []
