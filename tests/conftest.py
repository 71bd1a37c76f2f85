import os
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
