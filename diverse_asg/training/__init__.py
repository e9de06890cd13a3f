"""Training both models from a prepared store. It needs neither the backbones nor the parser."""
