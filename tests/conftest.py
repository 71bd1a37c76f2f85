import multiprocessing
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# No test may look for cloud credentials or report usage.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["HF_DATASETS_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# Tests give workers lambdas, which Python 3.14's default cannot. test_platforms tries the others.
if sys.platform == "linux":
    multiprocessing.set_start_method("fork", force=True)

# CI installs everything, so a skip there would hide that a test never ran.
ALLOWED_SKIPS = ["needs a GPU"]
if os.environ.get("RECORDIO_NO_NATIVE", "") not in ("", "0"):
    ALLOWED_SKIPS.append("the extension")


def forbid_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        path, line, reason = report.longrepr
        if not any(allowed in reason for allowed in ALLOWED_SKIPS):
            report.outcome = "failed"
            report.longrepr = f"{path}:{line}: no test may be skipped in CI. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return forbid_skip_in_ci((yield))


@pytest.fixture(scope="session")
def public_data():
    """The folder of public files, which are not part of the project."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("RECORDIO_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("the public test files are absent; set RECORDIO_TEST_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def golden():
    """Synthetic inputs, and what OneFlow 0.9.0 and MegEngine 1.13.0 made of them."""
    return Path(__file__).parent / "golden"
