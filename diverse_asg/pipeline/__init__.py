"""The steps between a scene and its captions. `captioner.py` calls them in order."""
