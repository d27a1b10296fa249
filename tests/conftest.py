import pytest

from shapewatch.kernels.cuda.probe import why_unusable


@pytest.fixture(scope="session")
def gpu():
    if reason := why_unusable(0):
        pytest.skip(f"needs a GPU: {reason}")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each backend in turn. A test of exactness takes this, and so covers them all."""
    return request.getfixturevalue("gpu") if request.param == "cuda" else request.param
