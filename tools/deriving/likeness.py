"""A perceptual hash, and a search among many for those that nearly agree."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

from recordio import Image
from recordio._common import Array, Indices

# The signs of the 16 x 16 lowest frequencies, then the mean colour and the contrast.
PRINT = np.dtype([("bits", "u1", 32), ("tone", "u1", 4)])

_SIDE, _BAND = 64, 16
_MOST_BITS, _MOST_TONE = 40, 10  # By which copies differ. Unrelated images differ in 128 bits.
_LEAST_CONTRAST = 2  # Below this, the signs are those of noise.
_TRIES, _NEIGHBOURS = 24, 8
# From the lowest frequency up. The first half changes least in a copy, and leads the search.
_ORDER = np.argsort(np.hypot(*np.indices((_BAND, _BAND))).ravel(), kind="stable")


def print_of(image: Image) -> tuple[Array, Array]:
    reduce = max(
        it for it in (1, 2, 4, 8) if it == 1 or it * _SIDE <= min(image.width, image.height)
    )
    pixels = image.decode(reduce=reduce)
    # Enlarging by area would repeat pixels, which differs with the size.
    method = cv2.INTER_AREA if min(pixels.shape[:2]) >= _SIDE else cv2.INTER_LINEAR
    small = cv2.resize(pixels.astype(np.float32), (_SIDE, _SIDE), interpolation=method)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    frequencies = cv2.dct(grey)[:_BAND, :_BAND].ravel()[_ORDER]
    # Of a drawing with symmetries many are zero, and must not flip with noise.
    bits = np.packbits(frequencies > 0.01 * np.abs(frequencies[1:]).mean())
    return bits, np.rint([*small.mean((0, 1)), grey.std()]).astype(np.uint8)


def alike_pairs(prints: Array) -> Iterator[tuple[Indices, Indices]]:
    """Earlier and later places of prints that nearly agree, some more than once.

    Each try sorts by a few bits, more for more prints, and compares neighbours that share them.
    """
    places = np.flatnonzero(prints["tone"][:, 3] >= _LEAST_CONTRAST)
    bits, tones = np.ascontiguousarray(prints["bits"]), prints["tone"].astype(np.int16)
    words, rng = bits.view(np.uint64), np.random.default_rng(0)
    for _ in range(_TRIES):
        keys = np.zeros(len(places), np.int64)
        for bit in rng.choice(np.arange(1, 128), max(len(places).bit_length(), 8) + 2, False):
            keys = 2 * keys + (bits[places, bit // 8] >> 7 - bit % 8 & 1)
        order = np.argsort(keys, kind="stable")
        keys, order = keys[order], places[order]
        for step in range(1, _NEIGHBOURS + 1):
            at = np.flatnonzero(keys[step:] == keys[:-step])
            first, second = order[at], order[at + step]
            is_near = np.bitwise_count(words[first] ^ words[second]).sum(1) <= _MOST_BITS
            is_near &= abs(tones[first] - tones[second]).max(1) <= _MOST_TONE
            yield first[is_near], second[is_near]
