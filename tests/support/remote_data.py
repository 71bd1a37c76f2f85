"""Records and comparisons for the tests of object stores and Ray."""

import random


def samples(count, size=1000, seed=0):
    generator = random.Random(seed)
    return [
        {"id": number, "data": generator.randbytes(generator.randint(size // 2, size * 3 // 2))}
        for number in range(count)
    ]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
