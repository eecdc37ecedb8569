"""`python -m dqn_dist`, the same as the `dqn-dist` command."""

from dqn_dist.cli.main import main

main()
