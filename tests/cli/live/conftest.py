import pytest

from mock_model import MockModel
from proxy_setup import Mock


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("UNRENDER_API_KEY", raising=False)
    with Mock() as mock:
        yield MockModel(mock)
