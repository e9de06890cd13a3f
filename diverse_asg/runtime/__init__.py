"""Where the models run: the device, number formats, threads and processes."""
