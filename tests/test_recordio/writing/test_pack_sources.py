"""A source that reads in batches packs to the bytes of one that does not."""

import json

import pytest
from shard_files import files_in, numbered, read_all, write

import recordio


class Squares:
    classes = ("even", "odd")

    def __init__(self, bad=None, error=ValueError):
        self.bad, self.error, self.singles = bad, error, 0

    def __len__(self):
        return 100

    def __getitem__(self, index):
        self.singles += 1
        return self.sample(index)

    def sample(self, index):
        if index == self.bad:
            raise self.error("unlucky")
        return {"square": index**2, "class/label": index % 2}


class Batched(Squares):
    def as_records(self, indices):
        return [self.sample(index) for index in indices]


class Lazy(Squares):
    def as_records(self, indices):
        return map(self.sample, indices)


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_give_the_same_bytes(tmp_path, workers):
    source, options = Batched(), {"shuffle": True, "shards": 3}
    recordio.pack(Squares(), tmp_path / "single", **options)
    recordio.pack(source, tmp_path / "batched", num_workers=workers, **options)
    assert files_in(tmp_path / "batched") == files_in(tmp_path / "single")
    assert source.singles == 0


@pytest.mark.parametrize("kind", [Batched, Lazy])
def test_a_failed_batch_costs_only_its_bad_sample(tmp_path, kind):
    with pytest.raises(recordio.RecordError, match="sample 40: ValueError: unlucky"):
        recordio.pack(kind(40), tmp_path)
    recordio.pack(kind(40), tmp_path, on_error="skip")
    assert [r["square"] for r in read_all(tmp_path)] == [n**2 for n in range(100) if n != 40]
    assert json.loads((tmp_path / "skipped.jsonl").read_text())["source"] == "sample 40"


@pytest.mark.parametrize("kind", [Squares, Batched])
def test_an_outage_is_never_skipped_and_the_pack_resumes(tmp_path, kind):
    with pytest.raises(recordio.StorageError, match="unlucky"):
        recordio.pack(kind(90, recordio.StorageError), tmp_path, shards=4, on_error="skip")
    result = recordio.pack(kind(), tmp_path, shards=4)
    assert (result.records, result.reused_shards) == (100, 2)


@pytest.mark.parametrize("change", [lambda indices: indices[1:], lambda indices: indices * 2])
def test_a_batch_of_another_length_is_refused(tmp_path, change):
    class Miscounting(Squares):
        def as_records(self, indices):
            return map(self.sample, change(indices))

    with pytest.raises(recordio.RecordError, match="Miscounting.as_records must give one sample"):
        recordio.pack(Miscounting(), tmp_path, on_error="skip")


def test_a_batch_that_fails_for_no_bad_sample_is_announced(tmp_path):
    class Broken(Squares):
        def as_records(self, indices):
            raise KeyError("typo")

    with pytest.warns(UserWarning, match="as_records raised KeyError.*one by one"):
        assert recordio.pack(Broken(), tmp_path).records == 100


def test_a_subclass_or_a_wrapper_of_a_reader_keeps_its_own_samples(tmp_path):
    class Subclass(recordio.Reader):
        def __getitem__(self, index):
            return {"own": index}

    class Wrapper:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return {"own": index}

        def __getattr__(self, name):
            return getattr(recordio.Reader(data), name)

    data = write(tmp_path / "data", numbered(3))
    for source in (Subclass(data), Wrapper()):
        recordio.pack(source, tmp_path / "out", overwrite=True)
        assert read_all(tmp_path / "out") == [{"own": index} for index in range(3)]


def test_a_reader_packs_as_its_records_do(tmp_path):
    data = write(tmp_path / "data", numbered(700), shard_size="8kB")
    recordio.pack(recordio.Reader(data), tmp_path / "copy", shuffle=True)
    recordio.pack(numbered(700), tmp_path / "direct", shuffle=True)
    assert files_in(tmp_path / "copy") == files_in(tmp_path / "direct")
