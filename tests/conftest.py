import os

import pytest
from hypothesis import HealthCheck, settings

from gpuboost import devices
from gpuboost.backend import driver
from gpuboost.backend.cpu import CpuBackend

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    """GPU tests skip where there is no driver, unless GPUBOOST_REQUIRE_GPU is set."""
    wanted = driver.driver_version() or os.environ.get("GPUBOOST_REQUIRE_GPU")
    if item.get_closest_marker("gpu") and not wanted:
        pytest.skip("no NVIDIA driver")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUBOOST_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(
    scope="session", params=["cpu", "lockstep", pytest.param("cuda", marks=pytest.mark.gpu)]
)
def new_backend(request):
    """Makes backends for each of the three builds in turn."""
    if request.param == "cpu":
        return lambda: CpuBackend(3)
    if request.param == "lockstep":
        from tests import lockstep

        return lockstep.backend
    return lambda: devices.open_backend("cuda")
