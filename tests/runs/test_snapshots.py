import re
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch

from dqn_dist.agent.network import QNetwork
from dqn_dist.agent.policy import Policy
from dqn_dist.errors import DamagedError, DqnError, InputError
from dqn_dist.runs.snapshots import Snapshot, read_snapshot
from tests.support.command import ROOT
from tests.support.settings import make_settings


@pytest.fixture
def seaquest(tmp_path):
    torch.manual_seed(0)
    snapshot = Snapshot.of_run(make_settings(game="seaquest"), QNetwork("nature", 18).weights(), 40)
    (tmp_path / "latest.safetensors").write_bytes(snapshot.to_bytes())
    return tmp_path / "latest.safetensors"


def run_snippet(folder, game="Seaquest"):
    """The documented program, where neither Ray nor this package can be imported."""
    page = (ROOT / "docs/runs.md").read_text()
    snippet = re.search(r"```python\n(import .*?)```", page, re.DOTALL)[1]
    program = "\n".join(
        [
            "import sys; sys.modules.update(ray=None, dqn_dist=None, numba=None)",
            snippet.replace("frameskip=1,", "frameskip=1, max_num_frames_per_episode=800,").replace(
                '"Seaquest"', repr(game)
            ),
            "import numpy; numpy.savez('seen', stack=stack, q=q_values(stack).numpy())",
        ]
    )
    return subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True
    )


def test_stock_torch_and_gymnasium_play_a_snapshot_with_the_same_values(seaquest):
    result = run_snippet(seaquest.parent)
    assert result.returncode == 0, result.stderr
    seen, policy = np.load(seaquest.parent / "seen.npz"), Policy("nature", 18, "float32", seed=0)
    policy.load(read_snapshot(seaquest).weights)
    assert policy.q_values([seen["stack"]])[0] == pytest.approx(seen["q"], abs=1e-6)


def test_the_wrong_game_is_refused_by_name(seaquest):
    assert read_snapshot(seaquest, game="ALE/Seaquest-v5").game == "seaquest"
    with pytest.raises(InputError, match="trained on seaquest, so it cannot play pong"):
        read_snapshot(seaquest, game="Pong")
    assert "trained on seaquest, not Pong" in run_snippet(seaquest.parent, "Pong").stderr


def test_a_snapshot_has_the_papers_layout_and_says_how_to_play_it(seaquest):
    with safetensors.safe_open(seaquest, "numpy") as file:
        metadata = file.metadata()
    weights = safetensors.numpy.load_file(seaquest)
    assert {name: array.shape for name, array in weights.items() if "weight" in name} == {
        "conv1.weight": (32, 4, 8, 8),
        "conv2.weight": (64, 32, 4, 4),
        "conv3.weight": (64, 64, 3, 3),
        "fc.weight": (512, 3136),
        "head.weight": (18, 512),
    }
    assert {array.dtype.name for array in weights.values()} == {"float32"}
    assert '"frame_skip":4' in metadata.pop("preprocessing")
    assert len(metadata.pop("sha256")) == 64
    assert metadata == {
        "format_version": "1",
        "game": "seaquest",
        "frames": "40",
        "actions": "18",
        "architecture": "nature",
    }


def test_absent_metadata_means_the_2015_paper(seaquest):
    expected = read_snapshot(seaquest)
    safetensors.numpy.save_file(expected.weights, seaquest, {"game": "seaquest", "frames": "40"})
    found = read_snapshot(seaquest)
    assert (found.architecture, found.preprocessing) == ("nature", expected.preprocessing)


@pytest.mark.parametrize(
    ("metadata", "message"), [({"format_version": "2"}, "newer release"), (None, "names no 'game'")]
)
def test_newer_and_foreign_files_are_refused(tmp_path, metadata, message):
    safetensors.numpy.save_file({"x": np.zeros(1)}, tmp_path / "file", metadata)
    with pytest.raises(DqnError, match=message):
        read_snapshot(tmp_path / "file")


def test_a_cut_file_is_refused(seaquest):
    seaquest.write_bytes(seaquest.read_bytes()[:-1])
    with pytest.raises(DamagedError, match="is damaged"):
        read_snapshot(seaquest)


def test_no_flipped_bit_changes_a_snapshot_unnoticed():
    weights = {"head.weight": np.ones((3, 2), np.float32), "head.bias": np.zeros(3, np.float32)}
    data = Snapshot.of_run(make_settings(), weights, 40).to_bytes()
    for place in range(len(data)):
        flipped = bytearray(data)
        flipped[place] ^= 1
        with pytest.raises(DqnError):
            Snapshot.from_bytes(bytes(flipped), "flipped")
