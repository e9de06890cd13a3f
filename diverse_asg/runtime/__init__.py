"""Where the models run: the device, number formats and processes."""
