"""Pixels in, boxes and features out. Only this package knows the backbones."""
