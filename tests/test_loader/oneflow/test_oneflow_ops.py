"""loader.oneflow on packed data: order, randomness, lazy batches, threads and errors."""

import gc
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from samples import damage_record, jpeg, pack_images, pack_numbers, picture

import recordio
from loader import oneflow as nn
from loader._pixels import plan as _view
from recordio import CorruptRecordError, ImageError, RecordError
from recordio._common.native import kernels

MEAN, STD = np.float32([120, 115, 100]), np.float32([58, 57, 59])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return pack_images(tmp_path_factory.mktemp("oneflow") / "photos")


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    return pack_numbers(tmp_path_factory.mktemp("oneflow") / "numbers", 60, shards=6)


def reader(folder, batch_size, parts=3, **options):
    return nn.OFRecordReader(folder, batch_size, parts, part_name_suffix_length=5, **options)


def ids(read, steps):
    decode = nn.OFRecordRawDecoder("id", (), np.int64)
    return np.concatenate([decode(read()) for _ in range(steps)]).tolist()


class Chain:
    """The ImageNet pipeline."""

    def __init__(self, folder, seed=1, **options):
        self.read = reader(folder, 8, random_shuffle=True, random_seed=seed, **options)
        self.decode = nn.OFRecordImageDecoderRandomCrop("encoded", "RGB", random_seed=seed)
        self.resize = nn.Resize((48, 40), interpolation_type="bilinear")
        self.flip = nn.CoinFlip(8, random_seed=seed)
        self.finish = nn.CropMirrorNormalize("RGB", mean=MEAN, std=STD)

    def __call__(self):
        return self.finish(self.resize(self.decode(self.read()))[0], self.flip())

    def by_opencv(self, change=lambda flags: flags):
        crops, flags = list(self.decode(self.read())), change(self.flip())
        images = [cv2.resize(crop, (48, 40)) for crop in crops]
        images = [im[:, ::-1] if flag else im for im, flag in zip(images, flags, strict=True)]
        return ((np.array(images) - MEAN) * (1 / STD)).transpose(0, 3, 1, 2)


def same(found, wanted):
    np.testing.assert_array_equal(found, wanted, strict=True)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_the_example_prints_its_shapes():
    example = Path(__file__).parents[3] / "examples" / "oneflow_imagenet.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(64, 3, 224, 224) (64,)\n", "")


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_the_fused_chain_equals_each_step_in_turn(photos, workers):
    chain, plain = Chain(photos, num_workers=workers), Chain(photos, num_workers=0)
    batches = [chain() for _ in range(12)]  # Held, so that one written over would show.
    for batch in batches:
        assert type(batch) is np.ndarray
        same(batch, plain.by_opencv())
    assert not np.array_equal(batches[0], Chain(photos, seed=2)())


def test_the_chain_runs_ahead_on_threads_and_decodes_each_crop_once(photos, monkeypatch):
    threads, name = [], "jpeg_job" if kernels else "decode_region"
    decode = getattr(_view, name)

    def region(*arguments):
        threads.append(threading.current_thread())
        return decode(*arguments)

    monkeypatch.setattr(_view, name, region)
    chain = Chain(photos, num_workers=2)
    for _ in range(6):
        chain()
    wait_until(lambda: len(threads) >= 8 * 8)
    chain.read.close()
    assert len(threads) == 8 * 8
    assert threading.current_thread() not in threads


def test_work_done_ahead_never_replaces_what_was_asked_for(photos):
    chain, plain = Chain(photos, num_workers=2), Chain(photos, num_workers=0)

    def inverted(flags):
        flags ^= 1
        return flags

    for step in range(24):
        if step == 8:
            assert chain.flip().tolist() == plain.flip().tolist()
        if step == 12:
            chain.read(), plain.read()
        change = inverted if step in (4, 16, 17, 18, 19) else lambda flags: flags
        images = chain.resize(chain.decode(chain.read()))[0]
        same(chain.finish(images, change(chain.flip())), plain.by_opencv(change))


def test_intermediates_act_as_arrays_and_edits_to_them_count(photos):
    records = reader(photos, 4)()
    decoded = nn.OFRecordImageDecoder("encoded")(records)
    resize, finish = nn.Resize((20, 10), interpolation_type="bilinear"), nn.CropMirrorNormalize()
    resized = resize(decoded)[0]
    wanted = np.array([cv2.resize(row["encoded"].decode("BGR"), (20, 10)) for row in records])
    decoded[0][:] = 7  # Too late for `resized`.
    assert (resize(decoded)[0][0] == 7).all()
    assert (decoded.shape, resized.shape, resized.ndim) == ((4,), (4, 10, 20, 3), 4)
    for form in (np.asarray(resized), resized.numpy(), pickle.loads(pickle.dumps(resized))):
        assert type(form) is np.ndarray
        same(form, wanted)
    same(resized / 255, wanted / 255)
    same(resized.transpose(0, 3, 1, 2), wanted.transpose(0, 3, 1, 2))
    resized[1] = wanted[1] = 0
    resized //= 2
    same(finish(resized), (wanted // 2).transpose(0, 3, 1, 2).astype(np.float32))
    with pytest.raises(ValueError, match="differ in size"):
        np.asarray(decoded)


def test_plain_input_may_change_after_the_call():
    images = picture(30, 20)[None]
    wanted = cv2.resize(images[0], (40, 60))
    resized = nn.Resize(60, keep_aspect_ratio=True, resize_side="longer")(images)[0]
    images[:] = 0
    same(resized[0], wanted)
    bounded = nn.Resize(15, min_size=12, keep_aspect_ratio=True, resize_side="longer")
    assert bounded(images)[2].tolist() == [[12, 18]]


def test_random_crops_are_windows_within_both_ranges():
    rows, columns = np.mgrid[:100, :150]
    places = np.dstack([rows, columns, rows]).astype(np.uint8)
    records = [{"image": cv2.imencode(".png", places)[1].tobytes()}] * 100
    decode = nn.OFRecordImageDecoderRandomCrop("image", random_area=(0.2, 0.5), random_seed=0)
    crops = [*decode(records), *decode(records)]
    assert len({(crop.shape, *crop[0, 0]) for crop in crops}) > 190
    for crop in crops:
        (y, x, _), (height, width, _) = crop[0, 0].tolist(), crop.shape
        same(crop, places[y : y + height, x : x + width])
        assert 0.19 < width * height / 15000 < 0.51 and 0.75 <= width / height <= 4 / 3
    for areas, side in ((0.9, 1), 100), ((0.1, 0.24), 60):
        largest = nn.OFRecordImageDecoderRandomCrop("image", "GRAY", 0, 0, areas, (1, 1))(records)
        assert {crop.shape for crop in largest} == {(side, side, 1)}


def test_coin_flips(monkeypatch):
    flip = nn.CoinFlip(4000, random_seed=3, probability=0.25)
    first = flip()
    assert (type(first), first.dtype, set(first.tolist())) == (np.ndarray, np.int8, {0, 1})
    assert 0.22 < first.mean() < 0.28 and (first != flip()).any()
    same(nn.CoinFlip(4000, 3, 0.25)(), first)
    assert nn.CoinFlip(99, probability=1)().all() and not nn.CoinFlip(99, probability=0)().any()
    assert (nn.CoinFlip(99)() != nn.CoinFlip(99)()).any()
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert (nn.CoinFlip(4000, 3, 0.25)() != first).any()


def test_each_shuffled_epoch_has_every_record_once(numbers):
    def three_epochs(seed):
        read = reader(numbers, 9, 6, random_shuffle=True, shuffle_buffer_size=20, random_seed=seed)
        return np.reshape(ids(read, 20), (3, 60)).tolist()

    epochs = three_epochs(5)
    assert [sorted(epoch) for epoch in epochs] == [list(range(60))] * 3
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert epochs == three_epochs(5) != three_epochs(6)
    assert three_epochs(-1) != three_epochs(-1)


def test_shuffle_after_epoch_moves_whole_parts(golden):
    read = reader(golden / "ofrecord", 12, 2, shuffle_after_epoch=True, random_seed=0)
    decode = nn.OFRecordRawDecoder("class/label", (), "int32")
    epochs = [tuple(decode(read()) // 83) for _ in range(10)]
    assert epochs[0] == tuple(range(12))
    assert set(epochs) == {tuple(range(12)), (*range(7, 12), *range(7))}


def test_more_ranks_than_parts_split_the_records(numbers, caplog):
    ranks = [reader(numbers, 5, 2, random_shuffle=True, world_size=4, rank=n) for n in range(4)]
    for _ in range(2):
        assert sorted(number for read in ranks for number in ids(read, 1)) == list(range(20))
    assert "reading 2 of the 6 parts" in caplog.text


def test_parts_of_any_name_and_batches_beyond_an_epoch(numbers, tmp_path):
    for number in range(3):
        shutil.copy(numbers / f"part-0000{number}", tmp_path / f"train.of_record-{number}")
    assert ids(nn.OFRecordReader(tmp_path, 50, 2, "train.of_record-"), 1) == [
        n % 20 for n in range(50)
    ]
    with pytest.raises(RecordError, match=r"train.of_record-3 is missing.*data_part_num"):
        nn.OFRecordReader(tmp_path, 1, 4, "train.of_record-")
    with pytest.raises(RecordError, match=r"part-0 is missing.*part_name_suffix_length"):
        nn.OFRecordReader(numbers)


def test_packed_values_decode_by_value(tmp_path):
    record = {"x": np.uint8([[200] * 50, [1] * 50]), "text": "é", "list": [1.5, -2.5], "yes": True}
    recordio.pack([record], tmp_path / "out", compression="lz4")
    records = reader(tmp_path / "out", 1, 1)()
    same(nn.OFRecordRawDecoder("x", (2, 50), "float")(records)[0], np.float32(record["x"]))
    same(nn.OFRecordRawDecoder("yes", (), np.int8)(records), np.int8([1]))
    padded = nn.OFRecordRawDecoder("list", (3,), np.uint8, dim1_varying_length=True)
    same(padded(records), np.uint8([[1, 254, 0]]))
    assert nn.OFRecordBytesDecoder("text")(records)[0].tobytes() == "é".encode()
    same(padded({"list": [[4], [5, 6]]}), np.uint8([[4, 0, 0], [5, 6, 0]]))


def test_damage_is_raised_at_its_own_batch_and_reading_goes_on(tmp_path):
    folder = pack_numbers(tmp_path / "out", 12)
    damage_record(folder, 7)
    read = reader(folder, 3, 1)
    assert ids(read, 2) == list(range(6))
    with pytest.raises(CorruptRecordError, match="part-00000: record 7"):
        read()
    assert ids(read, 1) == [9, 10, 11]


@pytest.mark.parametrize("color", ["RGB", "GRAY"])
@pytest.mark.parametrize("bad", [jpeg(60, 60)[:900], b"text"], ids=["cut", "text"])
def test_a_bad_image_is_named_at_its_own_batch(tmp_path, bad, color):
    files = [bad if number == 9 else jpeg(60, 60, number) for number in range(12)]
    recordio.pack([{"encoded": file} for file in files], tmp_path / "out")
    read, decode = reader(tmp_path / "out", 2, 1), nn.OFRecordImageDecoder("encoded", color)
    for step in range(8):
        if step == 4:
            with pytest.raises(ImageError, match="record 9 of"):
                decode(read()).numpy()
        else:
            assert [image.shape[:2] for image in decode(read())] == [(60, 60)] * 2


@pytest.mark.parametrize(
    ("decoder", "message"),
    [
        (nn.OFRecordRawDecoder("i32", (5,), np.int32), r"record 0 .*'i32'.*4 values.*truncate"),
        (nn.OFRecordRawDecoder("i32", (3,), np.int32, True), "4 values"),
        (nn.OFRecordRawDecoder("raw", (7,), np.uint8), "6 values"),
        (nn.OFRecordRawDecoder("tags", (3,), np.uint8), "neither numbers"),
        (nn.OFRecordRawDecoder("label", (), np.int32), "no field 'label'.*class/label"),
        (nn.OFRecordBytesDecoder("tags"), "not a list of 3"),
        (nn.OFRecordBytesDecoder("height"), "not int"),
    ],
)
def test_a_field_that_does_not_suit_its_decoder(golden, decoder, message):
    with pytest.raises(RecordError, match=message):
        decoder(reader(golden / "ofrecord", 2, 2)())


IMAGES = np.zeros((2, 8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Resize(224), "keep_aspect_ratio"),
        (lambda: nn.Resize(resize_x=224), "resize_y"),
        (lambda: nn.Resize((8, 8), interpolation_type="best"), "bilinear"),
        (lambda: nn.Resize((8, 8))(IMAGES[0]), "count, height"),
        (lambda: nn.Resize((8, 8))([np.zeros(9, np.uint8)]), "an image is"),
        (lambda: nn.CoinFlip(2, probability=2), "probability"),
        (lambda: nn.CoinFlip(2, device="cuda"), "on the CPU"),
        (lambda: nn.OFRecordReader("data", sbp=["split"]), "placement"),
        (lambda: nn.OFRecordImageDecoder("encoded", "HSV"), "color_space"),
        (lambda: nn.OFRecordImageDecoder("encoded")(IMAGES), "a list of dicts"),
        (lambda: nn.OFRecordImageDecoderRandomCrop("x", random_area=[0.5, 2]), "random_area"),
        (lambda: nn.OFRecordRawDecoder("x", (), str), "dtype"),
        (lambda: nn.CropMirrorNormalize(std=[0.0]), "non-zero"),
        (lambda: nn.CropMirrorNormalize(mean=[1, 2])(IMAGES), "3 channels"),
        (lambda: nn.CropMirrorNormalize()(IMAGES, nn.CoinFlip()()), "batch_size"),
        (lambda: nn.CropMirrorNormalize()(list(IMAGES)), "crop_h and crop_w"),
        (lambda: nn.CropMirrorNormalize(crop_h=9, crop_w=4)(list(IMAGES)), "image 0 .* 8x8"),
        (lambda: nn.CropMirrorNormalize()(nn.Resize((8, 8))(IMAGES)), "only the first"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


def test_a_crop_larger_than_images_of_one_size_is_clamped():
    assert nn.CropMirrorNormalize(crop_h=9, crop_w=4)(IMAGES).shape == (2, 3, 8, 4)


def test_closed_and_dropped_readers_leave_no_threads(photos):
    before = set(threading.enumerate())
    chain, plain = Chain(photos, num_workers=2), Chain(photos, num_workers=0)
    images = chain.resize(chain.decode(chain.read()))[0]
    chain.read.close()
    assert set(threading.enumerate()) <= before
    same(chain.finish(images, chain.flip()), plain.by_opencv())
    with pytest.raises(RuntimeError, match="closed"):
        chain.read()
    gc.disable()
    try:
        for _ in range(20):
            chain = Chain(photos, num_workers=2)
            chain(), chain()
        del chain
        wait_until(lambda: set(threading.enumerate()) <= before)
    finally:
        gc.enable()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_reader_goes_on_in_a_forked_child(photos):
    chain, plain = Chain(photos, num_workers=2), Chain(photos, num_workers=0)
    wanted = [plain() for _ in range(8)]
    same([chain() for _ in range(4)], wanted[:4])
    if not (child := os.fork()):
        try:
            os._exit(not np.array_equal([chain() for _ in range(4)], wanted[4:]))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    same([chain() for _ in range(4)], wanted[4:])
