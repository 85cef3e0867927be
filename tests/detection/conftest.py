import pytest

from tests.detection.live import LiveMonitor


@pytest.fixture
def monitor(tmp_path):
    made = LiveMonitor(tmp_path)
    yield made
    made.database.close()
