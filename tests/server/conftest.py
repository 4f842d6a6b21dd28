import pytest

from tests.engine.conftest import mini, no_hang  # noqa: F401
from tests.support.serving import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """`mini` with the default settings."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def strict_server(tmp_path_factory):
    """With a key, small limits, another voice and one seed."""
    options = "--max-requests", 2, "--max-characters", 200, "--voice", "john"
    with Server(tmp_path_factory.mktemp("strict"), *options, key="open-sesame", seed=1) as running:
        yield running
