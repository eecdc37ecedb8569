import time

from dqn_dist.training.roles import learner


def slow_learner(*args):
    """The real learner, held to one update a second."""
    role = learner(*args)
    train = role.train

    def slowly(updates, *order):
        time.sleep(updates)
        return train(updates, *order)

    role.train = slowly
    return role
