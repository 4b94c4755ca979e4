import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from quasibayes.core import archive
from quasibayes.core.archive import ArchiveError, read_archive, write_archive


@pytest.fixture
def path(tmp_path):
    write_archive(tmp_path / "fit", "result", {"step": 1}, {"draws": np.arange(3.0)})
    return tmp_path / "fit"


def test_round_trip(path):
    meta = {"é": [np.inf, -np.inf, np.nan, 0.1], "state": 2**127 + 1, "n": np.int64(3), "no": None}
    arrays = {
        "file": np.arange(6, dtype=np.float32).reshape(2, 3).T,
        "a/../b": np.array(["é", "xy"]),
        "scalar": np.array(True),
        "empty": np.empty((0, 2)),
    }
    write_archive(str(path), "result", meta, arrays)
    read_meta, read_arrays = read_archive(path, "result")
    assert_equal(read_meta, meta)
    assert list(read_arrays) == list(arrays)
    for name, array in arrays.items():
        assert_array_equal(read_arrays[name], array, strict=True)
    assert os.listdir(path.parent) == ["fit"]


def test_no_damage_changes_what_is_read(path):
    whole = path.read_bytes()
    for position in range(len(whole)):
        flipped = whole[:position] + bytes([whole[position] ^ 0x0D]) + whole[position + 1 :]
        for damaged in flipped, whole[:position]:
            path.write_bytes(damaged)
            try:
                meta, arrays = read_archive(path, "result")
            except ArchiveError:
                assert path.read_bytes() == damaged
            else:
                assert (meta, list(arrays["draws"])) == ({"step": 1}, [0, 1, 2])


def test_other_files_are_refused(path, monkeypatch):
    with pytest.raises(ArchiveError, match="holds a result, not a checkpoint"):
        read_archive(path, "checkpoint")
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        write_archive(path, "result", {}, {})
    with pytest.raises(ArchiveError, match="newer quasibayes"):
        read_archive(path, "result")
    for write in (lambda file: np.savez(file, a=[1]), lambda file: pickle.dump({}, file)):
        with path.open("wb") as file:
            write(file)
        with pytest.raises(ArchiveError, match="not a quasibayes result"):
            read_archive(path, "result")


def test_the_old_file_is_whole_until_the_new_one_is_on_disk(path, monkeypatch):
    def interrupt(descriptor):
        assert read_archive(path, "result")[0] == {"step": 1}
        raise KeyboardInterrupt

    with pytest.raises(TypeError, match="'bad' holds Python objects"):
        write_archive(path, "result", {}, {"bad": np.array([None])})
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_archive(path, "result", {"step": 2}, {})
    assert read_archive(path, "result")[0] == {"step": 1}
    assert os.listdir(path.parent) == ["fit"]
