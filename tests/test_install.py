"""The package works once installed, with nothing from the checkout."""

import os
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest

from tests.support.paths import ROOT

# Nothing is fetched: the dependencies and the build backend are this environment's.
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
# Inside a git hook, git's variables would point these commands at the checkout's repository.
ENV = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") and k != "PYTHONPATH"}
SPEAK = """
import sys, vocable
from importlib.metadata import Distribution
print(vocable.__file__)
(installed,) = Distribution.discover(name="vocable", path=[sys.argv.pop(1)])
sys.exit(installed.entry_points["vocable"].load()())
"""


def run(*command, cwd, **variables):
    env = ENV | {"PYTHONUTF8": "1"} | variables
    done = subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, encoding="utf-8", timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(source):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    return wheel


def as_git_url(source):
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    run("git", "init", cwd=source)
    run("git", "add", "--force", ".", cwd=source)
    run("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Copy", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture
def source(tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs a git checkout")
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            copy = tmp_path / "source" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, copy)
    return tmp_path / "source"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_the_installed_copy_speaks(package, source, tmp_path):
    target = tmp_path / "installed"
    pip = (sys.executable, "-m", "pip", "install", *OFFLINE)
    run(*pip, "--target", target, package(source), cwd=tmp_path)

    say = ("say", "Hello there.", "-o", "hello.wav", "--model", "mini", "--seed", "1")
    printed = run(sys.executable, "-c", SPEAK, target, *say, cwd=tmp_path, PYTHONPATH=str(target))

    assert Path(printed.splitlines()[0]).is_relative_to(target)
    with wave.open(str(tmp_path / "hello.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    assert len(samples) > 12_000
    assert samples.std() > 300
