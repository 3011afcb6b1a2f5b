import pytest

from tests.server.conftest import provider, serve
from tests.server.test_runs import guidelines

__all__ = ["guidelines", "provider", "serve"]


@pytest.fixture
def shared(postgres_url, monkeypatch):
    """Ask for it first: stores, servers and commands opened afterwards are on PostgreSQL."""
    monkeypatch.setenv("SUREFOOT_STORE__URL", postgres_url)
