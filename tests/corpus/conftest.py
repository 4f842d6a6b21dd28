import json
import shutil

import pytest

from tests.cli.conftest import cli, no_model  # noqa: F401
from tests.support.paths import MINI


@pytest.fixture
def table(tmp_path):
    """Writes rows as JSON Lines, in a folder that has the built-in voices' clips."""
    folder = shutil.copytree(MINI / "prompts", tmp_path / "input")

    def write(*rows):
        (folder / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return folder / "rows.jsonl"

    return write
