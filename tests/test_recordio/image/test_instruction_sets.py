"""Plain C and every vector path give the same bytes: this processor's, and ARM's under qemu."""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import google_crc32c
import numpy as np
import pytest
from jpeg_files import SAMPLINGS, expected_crop, make_jpeg, packed

import recordio
from loader import transform as T
from recordio._common import kernels

pytestmark = pytest.mark.skipif(kernels is None, reason="needs the extension")

X86_SETS = ["plain", "SSE4.2", "AVX2", "AVX-512"]
FILTERS = [{}, {"antialias": True}, {"antialias": True, "interpolation": "bicubic"}]
SUPPORT = Path(__file__).parents[2] / "support"

DIGEST = """
import hashlib, sys
import recordio
from loader import DataLoader, RecordDataset, transform as T
from recordio._common import kernels

digest = hashlib.sha256()
for color in ("RGB", "BGR", "GRAY"):
    for record in recordio.Reader(sys.argv[1]):
        for reduce in (1, 2, 4, 8):
            digest.update(record["photo"].decode(color, reduce=reduce))
        digest.update(T.RandomRotation((9, 9), "bicubic")(record["photo"].decode(color)))
    for options in %r:
        for form in ([], [T.ToMode()], [T.Normalize(3, 7)], [T.ToTensor()]):
            for size in (37, 160):
                recipe = [T.RandomResizedCrop(size, **options), T.RandomHorizontalFlip(), *form]
                dataset = RecordDataset(sys.argv[1], ["photo"], color=color)
                for (images,) in DataLoader(dataset, 8, T.Compose(recipe), seed=size):
                    digest.update(images)
print(kernels.instruction_set(), digest.hexdigest())
"""


def jpegs():
    """Each file and its orientation."""
    for n in range(24):
        options = {"quality": (1, 50, 90, 100)[n // 6], "grain": (3, 1, 3, 1)[n // 6]}
        size = 66 + 17 * n, 120 - 2 * n
        yield make_jpeg(*size, SAMPLINGS[n % 6], n % 5, n % 2, n % 8 + 1, **options), n % 8 + 1


def digest_with(folder, name):
    environment = os.environ | {"RECORDIO_INSTRUCTIONS": name}
    command = [sys.executable, "-c", DIGEST % FILTERS, folder]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def test_every_set_of_this_processor_gives_the_same_bytes(tmp_path):
    packed(tmp_path, *(data for data, _ in jpegs()))
    unknown = digest_with(tmp_path, "MMX")
    assert "RECORDIO_INSTRUCTIONS is ignored" in unknown.stderr
    best, expected = unknown.stdout.split()
    for name in X86_SETS[: X86_SETS.index(best)] if best in X86_SETS else ["plain"]:
        assert digest_with(tmp_path, name).stdout.split() == [name, expected]


@pytest.fixture(scope="module")
def arm_program(tmp_path_factory):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        pytest.skip("needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user")
    folder, program = Path(recordio.__file__).with_name("_c"), tmp_path_factory.mktemp("arm") / "a"
    sources = [path for path in folder.glob("*.c") if "bindings.h" not in path.read_text()]
    flags = ["-O2", "-ffp-contract=off", "-static", "-Wall", "-Wextra", "-Werror", f"-I{folder}"]
    sources.append(SUPPORT / "kernels_main.c")
    subprocess.run(["aarch64-linux-gnu-gcc", *flags, *sources, "-lm", "-o", program], check=True)
    return program


@pytest.mark.parametrize("name", ["NEON", "plain"])
def test_the_kernels_for_arm_give_the_same_bytes(arm_program, name):
    rng = np.random.default_rng(0)
    for data, orientation in [*jpegs()] * 3:
        image = recordio.Image(data)
        x, y, width, height, color, kind = rng.integers([30, 30, 90, 90, 3, 3]).tolist()
        box, reduce = (x, y, image.width - 2 * x, image.height - y), rng.choice([1, 1, 2, 4, 8])
        width, height = width + 1, height + 1
        plan = *box, width, 0, 0, height, 0, 0, kind, reduce, image.width, image.height
        request = struct.pack("<18i", *plan, orientation, color, width, height)
        found = subprocess.check_output(["qemu-aarch64", arm_program, name], input=request + data)
        pixels = expected_crop(data, orientation, ("RGB", "BGR", "GRAY")[color], box, reduce)
        drawn = T.Resize((height, width), **FILTERS[kind])(pixels)
        checksum = struct.pack("<I", google_crc32c.value(data))
        assert found == checksum + pixels.tobytes() + drawn.tobytes()
