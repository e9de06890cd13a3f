"""Training the language model's adapter."""
