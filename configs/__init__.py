"""The shipped recipes, installed as `diverse_asg.configs`."""
