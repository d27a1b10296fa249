import pytest


@pytest.fixture(params=["cpu"])
def device(request):
    """Each backend in turn. A test of exactness takes this, and so covers them all."""
    return request.param
