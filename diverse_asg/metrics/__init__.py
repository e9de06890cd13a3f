"""Scores of strings, one file a family. Captions come in as lists of words."""
