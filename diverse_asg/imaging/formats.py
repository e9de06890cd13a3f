"""Which picture formats are read, and the file names that they go by."""

from __future__ import annotations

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
