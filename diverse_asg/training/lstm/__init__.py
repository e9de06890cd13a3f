"""Training ASG2Caption's LSTM and its variants."""
