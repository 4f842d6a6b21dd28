import os
import stat
import sys

import pytest

from vocable import InputError
from vocable.files import check_writable, replacing

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links, modes and FIFOs")


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_link_is_written_through_and_the_mode_is_kept(tmp_path, mode):
    real, link = tmp_path / "real", tmp_path / "link.wav"
    real.touch()
    real.chmod(mode)
    link.symlink_to(real)
    check_writable(link, [".wav"])
    with replacing(link) as scratch:
        scratch.write_text("new")
        assert not stat.S_IMODE(scratch.stat().st_mode) & ~mode
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", mode)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (os.mkfifo, "not a regular file"),
        (lambda path: path.symlink_to(os.devnull), "not a regular file"),
        (lambda path: path.symlink_to(path), "not a regular file"),
        (lambda path: path.symlink_to("absent/real.wav"), "folder does not exist"),
    ],
)
def test_only_regular_files_are_replaced(tmp_path, make, reason):
    make(tmp_path / "out.wav")
    with pytest.raises(InputError, match=reason):
        check_writable(tmp_path / "out.wav", [".wav"])
