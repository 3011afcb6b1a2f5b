import pytest

from surefoot.protocols import PROTOCOLS


@pytest.fixture(scope="session", params=list(PROTOCOLS))
def protocol(request):
    return PROTOCOLS[request.param]
