from dqn_dist.replay.pack import unpack
from dqn_dist.runs.checkpoints import find_checkpoints
from dqn_dist.runs.stores.locate import open_store
from tests.support.games import ONE_FRAME_STEPS
from tests.support.settings import SMALL, make_settings


def small(*layers, **changes):
    """3,001 steps of a toy game."""
    return make_settings(SMALL, ONE_FRAME_STEPS, {"run.frames": 3001}, *layers, **changes)


def whole_checkpoints(run):
    """The manifests kept, oldest first, after checking every file of each."""
    store, warnings = open_store(str(run)), []
    manifests = [checkpoint.manifest for checkpoint in find_checkpoints(store, warnings.append)]
    assert not warnings
    for file in {file for manifest in manifests for file in manifest.replay}:
        assert sum(segment.steps for segment in unpack(file.read(store.read))) == file.steps
    return manifests


def in_order(rows):
    def column(key):
        return [row[key] for row in rows]

    rising = all(column(key) == sorted(set(column(key))) for key in ("seconds", "frames"))
    return rising and column("updates") == sorted(column("updates"))
