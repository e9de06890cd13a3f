"""`python -m diverse_asg`, which is also how `torchrun -m` starts us."""

from diverse_asg.cli import main

main()
