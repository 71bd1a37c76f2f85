"""Plots the class counts and the image sizes."""

from __future__ import annotations

import io
import warnings

from recordio._common import Array, printable, require

from .balance import Balance

_MOST_NAMED_BARS = 40


def plot_of(balance: Balance | None, sizes: Array) -> bytes:
    """A PNG file."""
    figure = require("matplotlib.figure", "plots").Figure((11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    rows = sorted(balance.classes if balance else (), key=lambda row: -row.records)
    counts = [row.records for row in rows]
    if len(rows) <= _MOST_NAMED_BARS:
        names = [printable(row.name or row.label)[:20] for row in rows]
        left.bar(range(len(rows)), counts)
        left.set_xticks(range(len(rows)), names, rotation=90, parse_math=False)
    else:
        left.stairs(counts, fill=True)
        left.set_xlabel("Classes, from the largest")
    left.set(title="Records in each class" if rows else "No classes", ylabel="Records")
    right.scatter(sizes[:, 1], sizes[:, 0], 12, alpha=0.3)
    right.set(title="Image sizes", xlabel="Width", ylabel="Height", xlim=(0, None), ylim=(0, None))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The font lacks some scripts.
        figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()
