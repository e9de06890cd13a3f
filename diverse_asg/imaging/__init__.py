"""The steps of `photo.load_photo`, from a file as cameras and editors write it to upright sRGB pixels."""
