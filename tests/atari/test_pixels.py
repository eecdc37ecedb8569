import cv2
import numpy as np
import pytest
from ale_py.env import AtariEnv
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from hypothesis import given
from hypothesis import strategies as st

from dqn_dist.atari.emulator import Emulator
from dqn_dist.atari.games import all_games
from dqn_dist.atari.pixels import Shrinker
from dqn_dist.atari.screen import Screen
from dqn_dist.messages import Ending
from tests.support.settings import make_settings


def largest_difference(a, b):
    return np.abs(a.astype(int) - b).max()


@pytest.mark.parametrize("game", all_games().values(), ids=all_games())
def test_every_game_plays_and_looks_as_it_does_in_gymnasium(game):
    ours = Emulator(game, make_settings(atari__noop_max=0).atari, seed=0)
    bare = AtariEnv(game.id, frameskip=1, repeat_action_probability=0)
    stock = FrameStackObservation(AtariPreprocessing(bare, noop_max=0), 4, padding_type="zero")
    bare.ale.setInt("random_seed", 0)
    bare.load_game()
    stack, _ = stock.reset()
    assert game.actions == stock.action_space.n
    for action in np.random.default_rng(0).integers(game.actions, size=80).tolist():
        assert largest_difference(ours.stack, stack) <= 1
        stack, reward, over, _, _ = stock.step(action)
        our_reward, ending = ours.step(action)
        assert (our_reward, Ending.GAME_OVER in ending) == (reward, over)
        if over:
            break


@pytest.mark.parametrize("name", ["seaquest", "enduro", "qbert", "air_raid"])
def test_the_screen_is_exactly_ales_own_luminance(name):
    console = all_games()[name].open(seed=0, sticky_actions=0)
    screen, buttons = Screen(console), console.getMinimalActionSet()
    for action in np.random.default_rng(0).integers(len(buttons), size=2000):
        console.act(buttons[action])
        assert np.array_equal(screen.read(), console.getScreenGrayscale())


@given(height=st.integers(210, 250), crop=st.booleans(), seed=st.integers(0, 2**31))
def test_shrinking_noise_matches_opencv(height, crop, seed):
    first, second = np.random.default_rng(seed).integers(256, size=(2, height, 160), dtype=np.uint8)
    out = np.empty((84, 84), np.uint8)
    Shrinker(height, 160, crop=crop)(first, second, out)
    size = (84, 110 if crop else 84)
    expected = cv2.resize(np.maximum(first, second), size, interpolation=cv2.INTER_AREA)
    assert largest_difference(out, expected[18:102] if crop else expected) <= 1


def test_the_2013_frame_is_a_crop_of_the_last_screen_alone():
    game = all_games()["space_invaders"]
    emulator = Emulator(game, make_settings(game=game.id, recipe="nips2013").atari, seed=0)
    bare = game.open(seed=0, sticky_actions=0)
    bare.reset_game()
    for _ in range(100):
        emulator.step(1)
        for _ in range(3):
            bare.act(bare.getMinimalActionSet()[1])
        expected = cv2.resize(bare.getScreenGrayscale(), (84, 110), interpolation=cv2.INTER_AREA)
        assert largest_difference(emulator.stack[-1], expected[18:102]) <= 1
