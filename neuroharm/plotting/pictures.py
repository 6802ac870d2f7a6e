"""Pictures whose pixels are compressed once, and then take any colours by a change of palette."""

import struct
import zlib
from base64 import b64encode
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Palette = NDArray[np.uint8]
"""A row of red, green, blue and opacity for each colour."""

_MOST_COLOURS = 256
_SIGNATURE, _INDEXED, _UP_FILTER = b"\x89PNG\r\n\x1a\n", 3, 2


@dataclass(frozen=True, eq=False)
class Stencil:
    """For each pixel, its row of a palette."""

    codes: NDArray[Any]

    def uri(self, palette: Palette) -> str:
        """A PNG image, as a data URI. At most 256 of the palette's rows may differ."""
        if len(palette) > _MOST_COLOURS:
            distinct, rows = np.unique(palette.view(np.uint32).ravel(), return_inverse=True)
            assert len(distinct) <= _MOST_COLOURS
            return Stencil(rows.astype(np.uint8)[self.codes]).uri(distinct.view(np.uint8).reshape(-1, 4))
        height, width = self.codes.shape
        chunks = (
            _chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, _INDEXED, 0, 0, 0)),
            _chunk(b"PLTE", palette[:, :3].tobytes()),
            _chunk(b"tRNS", palette[:, 3].tobytes()),
            self._pixels,
            _chunk(b"IEND", b""),
        )
        return f"data:image/png;base64,{b64encode(b''.join([_SIGNATURE, *chunks])).decode()}"

    @cached_property
    def _pixels(self) -> bytes:
        # Each line is kept as its difference from the one above, which is mostly zero.
        lines = np.diff(self.codes.astype(np.uint8), axis=0, prepend=np.uint8(0))
        packer = zlib.compressobj(strategy=zlib.Z_RLE)
        packed = packer.compress(np.insert(lines, 0, _UP_FILTER, axis=1).tobytes()) + packer.flush()
        return _chunk(b"IDAT", packed)


@dataclass(frozen=True, eq=False)
class Shading:
    """Black of varying opacity, which lights whatever colours lie under it."""

    stencil: Stencil
    palette: Palette

    @cached_property
    def uri(self) -> str:
        return self.stencil.uri(self.palette)


class Picture(NamedTuple):
    stencil: Stencil
    palette: Palette
    shading: Shading | None = None

    def rgba(self) -> NDArray[np.uint8]:
        pixels = self.palette[self.stencil.codes]
        if self.shading:
            light = 1 - self.shading.palette[self.shading.stencil.codes, 3:] / 255
            pixels[..., :3] = (pixels[..., :3] * light).round()
        return pixels


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
