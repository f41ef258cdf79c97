import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from renal_core.phantom import DEMO_PHANTOMS

# A model that the developer has registered must not draft in the tests.
os.environ["RENAL_OWN_MODELS"] = str(Path(__file__).parent / "no-models")

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public scans, which is kept outside the project."""
    folder = Path(os.environ.get("RENAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the public data is not at {folder}; set RENAL_DATA")
    return folder


@pytest.fixture(scope="session")
def abdomen():
    """A generated scan and its true label: a left tumour and a right cyst. Do not write to it."""
    return DEMO_PHANTOMS["phantom_tumour_and_cyst"].render()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nA skipped test fails CI.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
