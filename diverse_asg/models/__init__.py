"""The frozen published models and their download. They run in ONNX Runtime in int8, and else in `transformers`."""
