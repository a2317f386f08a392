import os
from pathlib import Path

import pytest
import torch
from forked import run_command

from waykeep.data.readers import read_episodes
from waykeep.imagery.house_data import house_data
from waykeep.imagery.household import household_sentences
from waykeep.world.features import FeatureStore
from waykeep.world.graph import Graph
from waykeep.world.scans import scan_names
from waykeep.world.simulator import World


def pytest_sessionfinish(session):
    """With both folders given, a skip is a failure: it would hide a test that should have run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter and reporter.stats.get("skipped")
    if skipped and os.environ.get("WAYKEEP_DATA") and os.environ.get("WAYKEEP_ORACLE"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def _folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"${variable} is not set")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """One for all of xdist's workers, so that houses, editors and features are made once."""
    own = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WAYKEEP_CACHE", str((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"))
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data():
    return _folder("WAYKEEP_DATA")


@pytest.fixture(scope="session")
def oracle():
    return _folder("WAYKEEP_ORACLE")


@pytest.fixture(scope="session")
def real_graph(data):
    return Graph.load(data, scan_names(data))


@pytest.fixture(scope="session")
def houses(own_cache):
    return house_data(3)


@pytest.fixture(scope="session")
def world(houses):
    return World(Graph.load(houses, scan_names(houses)), FeatureStore(houses / "in-sight"))


@pytest.fixture(scope="session")
def episodes(houses):
    return read_episodes(houses / "R2R" / "R2R_train.json")


@pytest.fixture
def few_sentences(monkeypatch):
    """Captions are reduced along the main axes of 3,000 sentences, which are slow to encode."""
    monkeypatch.setattr("waykeep.imagery.captions.household_sentences", lambda: household_sentences()[::30])


@pytest.fixture
def command(tmp_path):
    return lambda *arguments: run_command(arguments, tmp_path)
