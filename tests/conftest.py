import os
import warnings
from contextlib import closing

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

from support.lab_world import LabWorld  # noqa: E402
from support.leases import Site  # noqa: E402
from support.served import ServedWorld  # noqa: E402
from support.services import Service  # noqa: E402
from support.sim_world import SimWorld  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_settings_of_the_developer(monkeypatch, tmp_path, request):
    if not request.node.get_closest_marker("lab"):
        for name in [name for name in os.environ if name.startswith("OS_")]:
            monkeypatch.delenv(name)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("STOKER_STATE", str(tmp_path / "default.db"))
    monkeypatch.delenv("STOKER_KEY_FILE", raising=False)


@pytest.fixture(scope="session")
def _postgres():
    from support.postgres import Server

    with closing(Server()) as server:
        server.set_up()
        yield server


@pytest.fixture
def postgres(_postgres, monkeypatch, tmp_path):
    """Each of pytest's processes has its own, so a test may stop it."""
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))  # For the key.
    _postgres.start()
    return _postgres


@pytest.fixture
def machines(postgres, tmp_path, monkeypatch):
    from support.machines import Machines

    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    warnings.filterwarnings("ignore", "Support for InfluxDB")
    with closing(Machines(tmp_path, postgres.new_database())) as machines:
        yield machines


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def location(request, tmp_path):
    """Of a state that nobody has opened yet."""
    if request.param == "sqlite":
        return str(tmp_path / "new" / "state.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def sim(tmp_path):
    with closing(SimWorld(tmp_path)) as world:
        yield world


@pytest.fixture(params=["sim", pytest.param("lab", marks=pytest.mark.lab)])
def world(request, tmp_path):
    """The simulated cloud in `make test`, and a new project of the lab in `make test-cloud`."""
    with closing({"sim": SimWorld, "lab": LabWorld}[request.param](tmp_path)) as world:
        yield world


@pytest.fixture
def lab(tmp_path):
    """For a test that is marked `lab`."""
    with closing(LabWorld(tmp_path)) as world:
        yield world


@pytest.fixture
def site(world):
    with closing(Site(world)) as site:
        yield site


@pytest.fixture
def sim_site(sim):
    return Site(sim)


@pytest.fixture
def service(world):
    with Service(world) as service:
        yield service


@pytest.fixture
def sim_service(sim):
    with Service(sim, "--allow-url", "http://allowed.test/open") as service:
        yield service


@pytest.fixture
def served(tmp_path):
    world = ServedWorld(tmp_path)
    yield world
    world.close()
