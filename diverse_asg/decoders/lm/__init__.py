"""The default decoder: a frozen vision-language model, and a small adapter that teaches it to follow graphs."""
