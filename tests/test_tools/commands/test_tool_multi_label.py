"""`preview` and `unpack` on images that have several labels each."""

import json

from cli_runner import succeed
from pack_inputs import make_tree, pack


def packed(root, tags):
    make_tree(root / "images", ["a.jpg", "b.jpg"])
    (root / "tags.csv").write_text(f"image,tags\na.jpg,{tags}\nb.jpg,haze road\n")
    pack("images", root / "images", root / "data", "--labels", root / "tags.csv", "--multi-label")
    return root / "data"


def test_a_caption_follows_the_labels(tmp_path):
    sheets = set()
    for tags in ("haze road", "road haze", "road"):
        succeed("preview", packed(tmp_path / tags, tags), tmp_path / "sheet.png", "--overwrite")
        sheets.add((tmp_path / "sheet.png").read_bytes())
    assert len(sheets) == 2


def test_unpack_keeps_every_label(tmp_path):
    succeed("unpack", packed(tmp_path, "road"), tmp_path / "out")
    rows = map(json.loads, (tmp_path / "out/records.jsonl").read_text().splitlines())
    found = {row["filename"]: row["class/label"] for row in rows}
    assert found == {"a.jpg": [False, True], "b.jpg": [True, True]}
    assert json.loads((tmp_path / "out/classes.json").read_text()) == ["haze", "road"]
