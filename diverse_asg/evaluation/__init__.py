"""The evaluation protocols: control, diversity, relations, the parser, and anyone's results."""
