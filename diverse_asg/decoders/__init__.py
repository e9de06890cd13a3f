"""What turns graphs into words: one protocol, and the two decoders that follow it."""
