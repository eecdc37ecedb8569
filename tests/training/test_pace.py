import random

from hypothesis import given, settings
from hypothesis import strategies as st

from dqn_dist.runs.checkpoints import Counters
from dqn_dist.training.pace import Pace
from tests.support.settings import make_settings, plan_for


@settings(max_examples=200)
@given(
    actors=st.integers(1, 8),
    ratio=st.sampled_from([0.1, 0.78, 1, 8, 32]),
    batch=st.sampled_from([1, 32, 256]),
    warmup=st.integers(0, 600),
    capacity=st.integers(600, 100_000),
    budget=st.integers(1, 20_000),
    seed=st.integers(0, 2**31),
)
def test_no_order_of_events_deadlocks_overshoots_or_breaks_the_ratio(
    actors, ratio, batch, warmup, capacity, budget, seed
):
    chosen = make_settings(
        actors__count=actors,
        replay__ratio=ratio,
        learner__batch_size=batch,
        replay__warmup=warmup,
        replay__capacity=capacity,
        run__frames=4 * budget,
    )
    plan, rng = plan_for(chosen), random.Random(seed)
    pace, turns, unsent = Pace(chosen, plan, Counters(unpaid_steps=-warmup)), [], 0
    while pace.steps_left:
        while len(turns) < actors and (steps := pace.grant()):
            turns.append(len(steps))
        assert turns or pace.owed_updates, "deadlock"
        if turns and (not pace.owed_updates or rng.random() < 0.8):
            played = turns.pop(rng.randrange(len(turns)))
            arrived = max(0, unsent + played - rng.randrange(actors * 16 * 64))
            unsent += played - arrived
            pace.deliver(played, arrived)
        else:
            pace.updates += min(pace.owed_updates, plan.call_updates)
        paid_for = warmup + pace.updates * batch / ratio
        assert pace.updates == 0 or paid_for <= pace.arrived_steps + 1e-6
        assert (
            pace.played_steps - unsent
            <= paid_for + plan.lead_steps + plan.turn_steps + actors * 1024
        )
    pace.deliver(0, unsent)
    assert pace.played_steps == budget
    exact = max(0, budget - warmup) * ratio / batch
    assert -1e-6 <= exact - (pace.updates + pace.owed_updates) < plan.round_updates
