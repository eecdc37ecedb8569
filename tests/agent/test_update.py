import copy
from statistics import median

import pytest
import torch
from torch.nn.utils import vector_to_parameters

from dqn_dist.agent.graph import GraphedRound
from dqn_dist.agent.network import new_network
from dqn_dist.agent.update import Updater
from tests.support.experience import CPU, numbered_steps, random_pool, untile
from tests.support.settings import make_settings

RECIPES = ["fast", "nature", "nips2013"]
ROUND = 3


def new_updater(recipe, precision="float32", device=CPU):
    settings = make_settings(recipe=recipe, learner__batch_size=16, learner__precision=precision)
    torch.manual_seed(0)
    network, pool = new_network(settings.network, 6).to(device), random_pool(device)
    return Updater(network, pool, settings.learner, ROUND), pool, settings.learner


def flat(network):
    return torch.cat([p.detach().flatten() for p in network.parameters()])


def state_of(updater):
    """The weights, then the optimiser's two running means."""
    means = [[t for t in state.values() if t.dim()] for state in updater.optimiser.state.values()]
    return flat(updater.network), *(torch.cat([m[i].flatten() for m in means]) for i in (0, 1))


class PlainDqn:
    """Algorithm 1 in float32, a sample at a time, sharing no arithmetic with the product."""

    def __init__(self, network, settings):
        self.s, self.network = settings, copy.deepcopy(network)
        self.target = copy.deepcopy(network) if settings.target_every_updates else self.network
        self.m, self.v, self.t = torch.zeros_like(flat(network)), torch.zeros_like(flat(network)), 0

    def update(self, samples):
        s, loss = self.s, 0
        for tiles, reward, action, ending in samples:
            frames = untile(tiles)[None]
            y = max(-1, min(1, reward.item()))
            if not (ending & 2 or (ending & 1 and s.life_ends_target)):
                y += s.discount * self.target(frames[:, 1:]).max().item()
            error = abs(y - self.network(frames[:, :4])[0, action])
            loss += error**2 if s.loss == "squared" else error**2 / 2 if error < 1 else error - 0.5
        loss /= len(samples) if s.reduction == "mean" else 1
        g = torch.cat([g.flatten() for g in torch.autograd.grad(loss, self.network.parameters())])

        self.t += 1
        m_decay = 0.9 if s.optimiser == "adam" else s.decay
        self.m = m = m_decay * self.m + (1 - m_decay) * g
        self.v = v = s.decay * self.v + (1 - s.decay) * g * g
        if s.optimiser == "adam":
            step = m / (1 - 0.9**self.t) / ((v / (1 - s.decay**self.t)).sqrt() + s.eps)
        else:
            step = g / (v - (m * m if s.optimiser == "centred_rmsprop" else 0) + s.eps).sqrt()
        weights = flat(self.network) - s.lr * step
        vector_to_parameters(weights, self.network.parameters())
        return loss.item()


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(
    ("precision", "typical", "worst"), [("float32", 1e-4, 0.02), ("bfloat16", 0.15, 0.2)]
)
def test_the_fast_update_matches_a_plain_float32_one(recipe, precision, typical, worst):
    updater, pool, settings = new_updater(recipe, precision)
    plain, samples, results, errors = PlainDqn(updater.network, settings), [], [], []
    sample = pool.sample

    def recording(count):
        batch = sample(count)
        samples.extend(zip(*batch, strict=True))
        return batch

    pool.sample = recording
    updater.optimiser.register_step_post_hook(lambda *_: results.append(state_of(updater)))
    for copies_target in (False, True, False):
        loss, losses = updater.run_round()[0].item(), []
        for _ in range(ROUND):
            before, (ours, m, v) = flat(plain.network), results.pop(0)
            losses.append(plain.update([samples.pop(0) for _ in range(16)]))
            errors.append((ours - flat(plain.network)).norm() / (ours - before).norm())
            # Rounding now and then flips a ReLU. Starting level keeps that from compounding.
            vector_to_parameters(ours, plain.network.parameters())
            plain.m, plain.v = m, v
        assert loss == pytest.approx(sum(losses) / ROUND, rel=typical / 10)
        if copies_target and settings.target_every_updates:
            updater.copy_target()
            plain.target = copy.deepcopy(plain.network)
    assert median(errors) < typical
    assert max(errors) < worst


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("rounds_before", [0, 1])
def test_a_rehearsal_leaves_no_update_behind(recipe, rounds_before):
    results = []
    for rehearsed_rounds in (0, 2):
        updater, _, _ = new_updater(recipe)
        for _ in range(rounds_before):
            updater.run_round()
        with updater.rehearsal():
            for _ in range(rehearsed_rounds):
                updater.run_round()
        torch.manual_seed(1)
        updater.run_round()
        results.append(flat(updater.network))
    assert torch.equal(*results)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_round_reads_no_value_back_from_its_device(recipe):
    """A CUDA graph cannot be captured if it does, and this much can be checked on a CPU."""
    updater, _, _ = new_updater(recipe)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        updater.run_round()
    reads = [e for e in profile.events() if e.name in ("aten::item", "aten::nonzero")]
    # Torch's own CPU kernel for Adam reads its step count; the CUDA kernel does not.
    assert [e.name for e in reads if "adam" not in getattr(e.cpu_parent, "name", "")] == []


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_graph_equals_eager_rounds(recipe, precision):
    results = []
    for graphed in (False, True):
        updater, pool, _ = new_updater(recipe, precision, torch.device("cuda"))
        start = flat(updater.network)
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
            run_round = GraphedRound(updater) if graphed else updater.run_round
            assert torch.equal(flat(updater.network), start)
            torch.manual_seed(1)
            measures = [run_round()]
            updater.copy_target()
            pool.add([numbered_steps(0, 64)])  # the graph has to see both changes
            measures += [run_round(), run_round()]
        results.append((torch.stack(measures), flat(updater.network)))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-6)
