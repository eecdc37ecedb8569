import pytest

from dqn_dist.config.files import read_toml
from dqn_dist.config.resolve import resolve
from dqn_dist.errors import InputError
from dqn_dist.runs.folder import RunFolder
from tests.support.settings import make_settings


def test_a_run_never_overwrites_another(tmp_path):
    first = make_settings(run__seed=1)
    RunFolder.create(str(tmp_path), "my run", first)
    with pytest.raises(InputError, match="my run already exists"):
        RunFolder.create(str(tmp_path), "my run", make_settings(run__seed=2))
    assert resolve("pong", read_toml(tmp_path / "my run/config.toml")) == first


def test_runs_started_together_get_names_of_their_own(tmp_path):
    paths = {RunFolder.create(str(tmp_path), None, make_settings()).path for _ in range(3)}
    assert len(paths) == 3


@pytest.mark.parametrize("name", ["", "..", "../up", "/root", "a\\b", "two\nlines", "x" * 101])
def test_a_name_cannot_leave_the_store(tmp_path, name):
    with pytest.raises(InputError, match="cannot name a run"):
        RunFolder.create(str(tmp_path / "store"), name, make_settings())
    assert not list(tmp_path.iterdir())


def test_a_store_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot make a run in"):
        RunFolder.create(str(tmp_path / "file"), "run", make_settings())
