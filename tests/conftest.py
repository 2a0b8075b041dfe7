import os
import re

import pytest
from hypothesis import HealthCheck, settings

from gpuboost import devices
from gpuboost.backend import driver
from gpuboost.backend.cpu import CpuBackend

NOT_FOR_GPU_TESTS = "dask|distributed|duckdb|matplotlib|onnx|optuna|orjson|polars"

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


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """`-m gpu` runs without the libraries that only other tests import."""
    report = yield
    absent = re.search(rf"ModuleNotFoundError: .*({NOT_FOR_GPU_TESTS})", report.longreprtext)
    if absent and collector.config.option.markexpr == "gpu":
        report.outcome, report.longrepr = "skipped", (str(collector.path), 0, absent[0])
    return report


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
