"""Which picture formats are read, the file names that they go by, and how to tell a camera raw file."""

from __future__ import annotations

from pathlib import PurePath

from PIL import ExifTags, Image, TiffImagePlugin

# By Pillow's names, in the order in which they are tried. A file's content decides its format. The suffixes only
# pick files from a folder, so those that other kinds of file share (.gbr, .msp, .pcd, .rgb) are left out.
_READ = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "WEBP": ".webp",
    "AVIF": ".avif .avifs",
    "HEIF": ".heic .heif .hif",
    "TIFF": ".tif .tiff",
    "GIF": ".gif",
    "BMP": ".bmp",
    "PPM": ".ppm .pgm .pbm .pnm .pfm",
    "JPEG2000": ".jp2 .j2k .j2c .jpc .jpf .jpx",
    "PSD": ".psd",
    "QOI": ".qoi",
    "DDS": ".dds",
    "BLP": ".blp",
    "ICO": ".ico",
    "ICNS": ".icns",
    "CUR": ".cur",
    "DIB": ".dib",
    "PCX": ".pcx",
    "DCX": ".dcx",
    "SGI": ".sgi",
    "SUN": ".ras",
    "XBM": ".xbm",
    "XPM": ".xpm",
    "PIXAR": ".pxr",
    "GBR": "",
    "MSP": "",
    "PCD": "",
    "TGA": ".tga",  # last, since it has no signature
}
FORMATS = tuple(_READ)
SUFFIXES = frozenset(" ".join(_READ.values()).split())
# Pillow opens a few of these, but it would run an EPS file as a program, draws WMF only on Windows and misreads FITS.
UNREAD_SUFFIXES = frozenset(
    ".ai .bpg .dcm .emf .eps .exr .fits .hdr .jxl .jxr .kra .psb .svg .svgz .wdp .wmf .xcf".split()
)
RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .raw "
    ".rw2 .rwl .sr2 .srf .srw .x3f".split()
)
_CR2_MARK = b"CR\x02"  # follows the TIFF header, in the `head` of the file


def is_named_raw(name: str) -> bool:
    return PurePath(name).suffix.lower() in RAW_SUFFIXES


def holds_raw(image: Image.Image, head: bytes) -> bool:
    """For a file that was renamed or uploaded. Most are TIFFs whose first picture is a thumbnail, and not the photo."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return False
    tags = image.tag_v2
    is_thumbnail = tags.get(ExifTags.Base.NewSubfileType) == 1 and ExifTags.Base.SubIFDs in tags
    return is_thumbnail or ExifTags.Base.DNGVersion in tags or head.startswith(_CR2_MARK, 8)
