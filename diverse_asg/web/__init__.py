"""The page for drawing graphs, and its JSON API."""
