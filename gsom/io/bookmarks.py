"""How far a stream has read its input, and whether an input still starts with what was read."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple


class Bookmark(NamedTuple):
    """`lines` are lines of text, or rows of a binary table. `size` and `checksum` are of their content."""

    lines: int = 0
    size: int = 0
    checksum: int = 0

    def after(self, lines: int, content: bytes) -> Bookmark:
        return Bookmark(self.lines + lines, self.size + len(content), zlib.crc32(content, self.checksum))

    def starts(self, contents: Iterable[bytes]) -> bool:
        """Whether the input, given in pieces, starts with what was read."""
        left, checksum = self.size, 0
        for content in contents:
            left, checksum = left - len(content), zlib.crc32(content[:left], checksum)
            if left <= 0:
                break
        return left <= 0 and checksum == self.checksum
