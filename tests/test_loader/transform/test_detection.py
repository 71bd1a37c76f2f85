"""From `pack coco` or `pack yolo` to the targets of torchvision's models."""

import json

import cv2
import numpy as np
import pycocotools.mask
import pytest
from cli_runner import succeed
from pack_inputs import make_tree, pack

import recordio
from loader import Collator, DataLoader, RecordDataset, RecordStream, Subset
from loader import transform as T

BOXES = [(4, 6, 30, 26), (40, 30, 70, 56), (50, 2, 78, 20)]


def painted():
    """Object n is a rectangle in channel n."""
    pixels = np.zeros((60, 80, 3), np.uint8)
    for number, (left, top, right, bottom) in enumerate(BOXES):
        pixels[top:bottom, left:right, number] = 255
    return pixels


def annotation(number):
    left, top, right, bottom = BOXES[number]
    runs = pycocotools.mask.encode(np.asfortranarray(painted()[..., number] // 255))
    flat = painted()[..., number].T.ravel()
    lengths = np.diff([0, *np.flatnonzero(flat[1:] != flat[:-1]) + 1, flat.size]).tolist()
    shapes = [
        [[left, top, right, top, right, bottom, left, bottom], [1, 1, 2, 2]],
        {"size": [60, 80], "counts": runs["counts"].decode()},
        {"size": [60, 80], "counts": lengths},
    ]
    return {
        "id": number,
        "image_id": 1,
        "category_id": number,
        "iscrowd": int(number == 2),
        "bbox": [left, top, right - left, bottom - top],
        "keypoints": [left + 3, top + 3, 2],
        "segmentation": shapes[number],
    }


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    images = [{"id": n, "file_name": "a.png", "width": 80, "height": 60} for n in (1, 2)]
    categories = [{"id": n, "name": name} for n, name in enumerate("rgb")]
    file = {
        "images": images,
        "annotations": list(map(annotation, range(3))),
        "categories": categories,
    }
    files = {"a.png": cv2.imencode(".png", painted()[..., ::-1])[1].tobytes()}
    root = make_tree(tmp_path_factory.mktemp("coco"), files | {"a.json": json.dumps(file).encode()})
    pack("coco", root / "a.json", root, root / "out", "--no-shuffle")
    return root / "out"


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [T.ScaleJitter(64, (0.5, 3), "nearest"), T.RandomCrop(64), T.RandomHorizontalFlip()],
        [
            T.RandomHorizontalFlip(),
            T.RandomAffine(40, (0.4, 0.4), (0.8, 1.5), 10),
            T.RandomVerticalFlip(),
        ],
        [T.RandomRotation(90, expand=True), T.Pad(3)],
        [lambda sample: {**sample, "masks": np.array(sample["masks"])}, T.RandomVerticalFlip()],
    ],
)
def test_masks_boxes_labels_and_keypoints_stay_on_their_objects(coco, steps):
    transform, counts = T.Compose([T.DecodeMasks(), *steps, T.SanitizeBoundingBoxes()]), set()
    for seed in range(25):
        np.random.seed(seed)
        sample = transform(RecordDataset(coco)[0])
        image, fields = (
            sample["encoded"],
            ("boxes", "boxes_category", "masks", "keypoints", "iscrowd"),
        )
        counts.add(len(sample["boxes"]))
        for box, label, mask, ((x, y, seen),), is_crowd in zip(
            *map(sample.get, fields), strict=True
        ):
            assert np.array_equal(mask, image[..., label - 1] // 255) and is_crowd == (label == 3)
            places = np.argwhere(mask)[:, ::-1] + 0.5
            assert (places > box[:2] - 2.5).all() and (places < box[2:] + 2.5).all()
            assert (box >= 0).all() and (box[2:] <= image.shape[1::-1]).all()
            assert mask[int(y), int(x)] if seen else (x, y) == (0, 0)
    assert 3 in counts and (len(counts) > 1) == (len(steps) == 3)


def test_masks_that_could_not_follow_the_image_are_refused(coco):
    flipped = RecordDataset(coco, transform=T.Compose([T.RandomHorizontalFlip()]))
    for dataset in (flipped, Subset(flipped, [0]), RecordStream(coco, transform=T.Resize(9))):
        with pytest.raises(ValueError, match="needs the image as stored"):
            DataLoader(dataset, transform=T.DecodeMasks())
    with pytest.raises(ValueError, match="did not move"):
        T.ToDetectionTarget()({**RecordDataset(coco)[0], "masks": np.ones((3, 5, 5))})


@pytest.mark.parametrize("planar", [False, True])
def test_masks_of_the_images_size_move_without_boxes_and_others_stay(planar):
    masks, flip = painted().transpose(2, 0, 1), T.RandomHorizontalFlip(1)
    steps = T.Compose([T.ToMode(), lambda sample: sample, flip]) if planar else flip
    assert np.array_equal(steps({"photo": painted(), "masks": masks})["masks"], masks[..., ::-1])
    for other in (painted(), masks[:, :14, :14]):
        assert steps({"image": painted(), "masks": other})["masks"] is other


def test_a_tuple_loses_the_rows_of_its_labels_too():
    sample = painted(), np.float32(BOXES), np.arange(3), [60, 80, "name"]
    steps = T.Compose([T.CenterCrop((60, 10)), T.SanitizeBoundingBoxes()], order=("image", "boxes"))
    _, boxes, labels, info = steps(sample)
    assert (boxes.tolist(), labels.tolist(), info) == ([[5, 30, 10, 56]], [1], [60, 80, "name"])
    sample = {"image": painted()[:, :35], "boxes": sample[1], "y": np.arange(3), "rgb": np.ones(3)}
    kept = T.SanitizeBoundingBoxes(labels_getter=lambda sample: sample["y"])(sample)
    assert (kept["y"].tolist(), len(kept["rgb"])) == ([0], 3)


def test_mask_rcnn_trains_on_coco_and_yolo(coco, tmp_path):
    detection = pytest.importorskip("torchvision.models.detection")
    labels = b"0 0.1 0.1 0.5 0.1 0.5 0.5\n1 0.7 0.7 0.2 0.2\n"
    make_tree(
        tmp_path,
        {"a.png": (coco.parent / "a.png").read_bytes(), "a.txt": labels, "classes.txt": b"a\nb"},
    )
    pack("yolo", tmp_path, tmp_path / "yolo")
    steps = [T.DecodeMasks(), T.ScaleJitter(64, (0.8, 1)), T.ToTensor(), T.ToDetectionTarget()]
    dataset = RecordDataset(coco) + RecordDataset(tmp_path / "yolo")
    options = {"collator": Collator({0: "list", 1: "list"}), "output": "torch", "num_workers": 1}
    ((images, targets),) = DataLoader(
        dataset, 3, transform=T.Compose(steps), worker_type="process", **options
    )
    assert [target["labels"].tolist() for target in targets] == [[1, 2], [], [1, 2]]
    assert all(mask.any() for target in targets for mask in target["masks"])
    backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    model = detection.MaskRCNN(backbone, 4, min_size=64, max_size=64, box_batch_size_per_image=8)
    assert all(loss.isfinite() and loss > 0 for loss in model(images, targets).values())


@pytest.mark.parametrize("flags", [[], ["--augment", "--seed=3"]])
def test_preview_draws_the_annotations_where_the_objects_are(coco, tmp_path, flags):
    recordio.derive(coco, tmp_path / "one", keep=[0])
    recordio.pack([{"encoded": recordio.Reader(coco)[0]["encoded"]}], tmp_path / "bare")
    for name in ("one", "bare"):
        succeed("preview", tmp_path / name, tmp_path / f"{name}.png", *flags)
    drawn, bare = (cv2.imread(str(tmp_path / f"{name}.png"))[:166] for name in ("one", "bare"))
    is_changed, is_object = (drawn != bare).any(2), np.ptp(bare, 2) > 0
    assert is_changed[is_object].mean() > 0.9
    assert not is_changed[cv2.dilate(np.uint8(is_object), np.ones((7, 7))) == 0].any()


def test_a_wrapped_step_may_not_move_the_image_away_from_its_boxes():
    v2 = pytest.importorskip("torchvision.transforms.v2")
    sample = {"image": np.zeros((8, 8, 3), np.uint8), "boxes": np.float32([[0, 0, 2, 2]])}
    flips = [v2.RandomApply([v2.RandomHorizontalFlip()])]
    with pytest.raises(ValueError, match="RandomHorizontalFlip would move .* from_torchvision"):
        T.TorchTransformCompose(flips)(sample)
    with pytest.warns(UserWarning, match="Resize would move"):
        T.TorchTransformCompose([v2.Resize(4)])(sample)
    for harmless in (
        T.TorchTransformCompose([v2.ColorJitter(0.1)]),
        T.TorchTransformCompose(flips, order=("image",)),
    ):
        assert harmless(sample)["boxes"].tolist() == [[0, 0, 2, 2]]


def test_the_detection_steps_of_torchvision_are_converted():
    v2 = pytest.importorskip("torchvision.transforms.v2")
    ours = T.from_torchvision(
        v2.Compose([v2.RandomShortestSize([20], 30), v2.SanitizeBoundingBoxes(4)])
    )
    boxes = np.float32([[0, 0, 8, 4], [0, 0, 1, 1]])
    moved = ours(
        {"image": np.zeros((5, 10, 3), np.uint8), "boxes": boxes, "boxes_category": [1, 2]}
    )
    assert moved["image"].shape == (15, 30, 3) and moved["boxes"].tolist() == [[0, 0, 24, 12]]
    assert moved["boxes_category"] == [1] and ours.wrapped == []


@pytest.mark.parametrize(
    "step", [T.RandomRotation(40), T.RandAugment(1), T.RandomAffine(20, (0.1, 0.1), shear=20)]
)
def test_a_box_holds_its_object_after_a_warp(step):
    image, mask = np.full((90, 120, 3), 99, np.uint8), np.zeros((90, 120), np.uint8)
    mask[30:50, 40:80] = 1
    samples = [{"image": image, "mask": mask, "boxes": np.float32([[40, 30, 80, 50]])}] * 60
    for (sample,) in DataLoader(samples, transform=step, collator=list):
        rows, columns = np.nonzero(sample["mask"].squeeze())
        found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(sample["boxes"][0], found, atol=2)
