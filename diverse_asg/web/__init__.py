"""The page for drawing graphs and reviewing results, and its JSON API."""
