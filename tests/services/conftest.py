import pytest
from servers import Mosquitto


@pytest.fixture
def broker(tmp_path):
    """Not started yet."""
    (folder := tmp_path / "broker").mkdir()
    yield (server := Mosquitto(folder))
    server.stop()
