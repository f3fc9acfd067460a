import edgepollen_tools  # noqa: F401  (keeps ultralytics offline)
import pytest
from scenes import SHARED


@pytest.fixture
def data():
    if not SHARED.exists():
        pytest.skip("needs ../shared")
    return SHARED / "data"
