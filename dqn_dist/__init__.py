"""Vanilla DQN for Atari on an Ape-X-style topology.

Units, everywhere: a *frame* is one emulator tick, a *step* is one action (usually 4 frames), and
an *update* is one optimiser step. The *replay ratio* is samples trained on per step collected.
"""
