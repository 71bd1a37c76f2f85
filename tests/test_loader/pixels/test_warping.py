"""Our own bicubic warp, beside Pillow's and without the extension."""

from unittest import mock

import numpy as np
import PIL.Image
from hypothesis import given
from hypothesis import strategies as st

from loader import transform as T

sides = st.integers(1, 40)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@given(sides, sides, st.sampled_from([1, 3]), st.floats(-180, 180))
def test_a_turn_of_noise_is_within_a_level_of_pillows(height, width, channels, angle):
    pixels = noise(height, width, channels)
    found = T.RandomRotation((angle, angle), "bicubic", fill=9)(pixels)
    picture = PIL.Image.fromarray(pixels if channels == 3 else pixels[..., 0])
    expected = picture.rotate(angle, PIL.Image.BICUBIC, fillcolor=(9,) * channels)
    is_compared = (found != 9).any(2) & (np.atleast_3d(expected) != 9).any(2)
    gaps = abs(found.astype(int) - np.atleast_3d(expected)).max(2)
    assert gaps[is_compared].max(initial=0) <= 1
    assert (gaps > 1).sum() <= max(height, width)  # Centres that fall on an edge.


@given(sides, sides, st.integers(1, 4), st.sampled_from([1e-6, 0.3, 1, 5, 1e6]), st.integers(0, 99))
def test_the_extension_changes_no_byte(height, width, channels, scale, seed):
    def drawn():
        np.random.seed(seed)
        warp = T.RandomAffine(180, (0.3, 0.3), (scale, 2 * scale), 30, "bicubic", 7)
        return warp(noise(height, width, channels))

    with mock.patch("loader._pixels.warping.kernels", None):
        expected = drawn()
    assert np.array_equal(drawn(), expected)
