"""The frozen base model, SmolVLM, which both the default decoder and the judge use."""
