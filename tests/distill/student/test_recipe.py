import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from vocable import distill


@pytest.mark.skipif(not (shutil.which("sh") and shutil.which("awk")), reason="needs sh and awk")
def test_a_small_version_of_the_recipe_learns_what_it_was_taught(tmp_path):
    command = ["sh", ROOT / "recipes/spoken-digits.sh", folder := tmp_path / "my work", "10", "300"]
    variables = os.environ | {"VOCABLE": str(Path(sys.executable).with_name("vocable"))}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    *_, scored, _, heard = done.stdout.splitlines()
    assert "% WER" in scored
    assert heard
    assert set(heard.split()) <= set(
        (folder / "train.txt").read_text().replace(",", " ").replace(".", " ").split()
    )
    assert distill.decode(folder / "student", folder / "train").word_error_rate < 0.3
