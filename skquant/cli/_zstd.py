"""Whether a Zstandard file is whole. DuckDB reads a cut one up to the cut, without a word.

Only the sizes of the frames and blocks are read (RFC 8878, section 3.1), and nothing is unpacked.
"""

from io import SEEK_CUR
from pathlib import Path
from typing import BinaryIO

_FRAME_MAGIC = 0xFD2FB528
_SKIPPABLE_MAGICS = range(0x184D2A50, 0x184D2A60)
_REPEATED_BYTE_BLOCK = 1


def is_cut_short(path: Path) -> bool:
    size = path.stat().st_size
    with path.open("rb") as stream:
        try:
            while stream.tell() < size:
                magic = _read_number(stream, 4)
                if magic in _SKIPPABLE_MAGICS:
                    stream.seek(_read_number(stream, 4), SEEK_CUR)
                elif magic == _FRAME_MAGIC:
                    _skip_frame(stream)
                else:
                    return False  # not Zstandard, which DuckDB reports
        except EOFError:
            return True
        return stream.tell() > size


def _read_number(stream: BinaryIO, n_bytes: int) -> int:
    data = stream.read(n_bytes)
    if len(data) < n_bytes:
        raise EOFError
    return int.from_bytes(data, "little")


def _skip_frame(stream: BinaryIO) -> None:
    flags = _read_number(stream, 1)
    is_single_segment, has_checksum = flags >> 5 & 1, flags >> 2 & 1
    window, dictionary = 1 - is_single_segment, (0, 1, 2, 4)[flags & 3]
    content_size = (is_single_segment, 2, 4, 8)[flags >> 6]
    stream.seek(window + dictionary + content_size, SEEK_CUR)
    is_last = False
    while not is_last:
        block = _read_number(stream, 3)
        is_last, kind, size = bool(block & 1), block >> 1 & 3, block >> 3
        stream.seek(1 if kind == _REPEATED_BYTE_BLOCK else size, SEEK_CUR)
    stream.seek(4 * has_checksum, SEEK_CUR)
