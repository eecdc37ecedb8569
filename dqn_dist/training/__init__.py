"""The roles (actor, learner, evaluator) and the supervisor that drives them."""
