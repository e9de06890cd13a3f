"""Where the models run: the device, number formats, CUDA graphs and processes."""
