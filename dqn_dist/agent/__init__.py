"""DQN itself: the network, the loss, the policy and the update."""
