"""From data sets as they are published to a prepared store."""
