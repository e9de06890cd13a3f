"""Many different, true captions of one photo."""
