"""Camera raw files. Most are TIFFs whose first picture is a thumbnail, which must not pass for the photo."""

from __future__ import annotations

from pathlib import PurePath

from PIL import ExifTags, Image, TiffImagePlugin

RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .raw "
    ".rw2 .rwl .sr2 .srf .srw .x3f".split()
)
_CR2_MARK = b"CR\x02"  # follows the TIFF header


def is_named_raw(name: str) -> bool:
    return PurePath(name).suffix.lower() in RAW_SUFFIXES


def holds_raw(image: Image.Image, head: bytes) -> bool:
    """For a file that was renamed or uploaded. `head` is its first bytes."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return False
    tags = image.tag_v2
    is_thumbnail = tags.get(ExifTags.Base.NewSubfileType) == 1 and ExifTags.Base.SubIFDs in tags
    return is_thumbnail or ExifTags.Base.DNGVersion in tags or head.startswith(_CR2_MARK, 8)
