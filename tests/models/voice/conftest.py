import pytest
import torch

from tests.support.campplus import write_campplus
from tests.support.standin import write_release


@pytest.fixture(scope="session")
def standin_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standin")
    write_release(folder, "small", 0, True)
    return folder


@pytest.fixture(scope="session")
def tokenizer_path(standin_folder):
    return standin_folder / "speech_tokenizer_v2.onnx"


@pytest.fixture(scope="session")
def campplus_path(tmp_path_factory):
    return write_campplus(tmp_path_factory.mktemp("campplus") / "campplus.onnx")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test sees another's record of checked files."""
    monkeypatch.setenv("VOCABLE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
