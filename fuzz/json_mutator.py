"""Changes JSON value by value, since changing its bytes seldom leaves it well-formed."""

import copy
import json
import random

import atheris

ODD_VALUES = [
    *(None, True, False, "", "1", "..", "a.png", "\0", "\ud800", [], {}, [[]], [None], {"": 0}),
    *(0, 1, 2, 3, -1, 255, 2**20, 2**31, 2**40, 2**62, 2**63, -(2**63) - 1, 10**400),
    *(0.5, -0.0, 1.0, 1e39, float("inf"), float("nan")),
]


def places(value):
    """Each container within `value`, once for each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def change_one(root, draw):
    found = list(places(root))
    (holder, key), (other, other_key) = draw.choice(found), draw.choice(found)
    match draw.randrange(6):
        case 0 if holder is not root:
            del holder[key]
        case 1 if holder is not root and isinstance(holder, list):
            holder.append(copy.deepcopy(holder[key]))
        case 2:
            holder[key] = copy.deepcopy(other[other_key])
        case 3 if type(holder[key]) is int:
            holder[key] += draw.randint(-4, 4)
        case _:
            holder[key] = copy.deepcopy(draw.choice(ODD_VALUES))


def mutate(data, max_size, seed):
    draw = random.Random(seed)
    try:
        if draw.random() < 0.7:
            root = [json.loads(data)]
            for _ in range(draw.randint(1, 3)):
                change_one(root, draw)
            return json.dumps(root[0]).encode()[:max_size]
    except (ValueError, RecursionError):
        pass
    return atheris.Mutate(data, max_size)
