"""The file format of saved results and checkpoints: a zip of one JSON header and .npy arrays."""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from quasibayes.core.typing import Array

FORMAT_VERSION = 2
_HEADER = "quasibayes.json"
# What zipfile, json and NumPy raise on altered bytes; RuntimeError is a flipped "encrypted" bit.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class ArchiveError(ValueError):
    """A file is damaged, foreign, of another kind, or from a newer version."""


def write_archive(
    path: str | os.PathLike[str], kind: str, meta: dict[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write an archive, so that a crash at any moment leaves the old file or the new one whole.

    Parameters
    ----------
    path : path-like
        Used as given; no suffix is added.
    kind : str
        What the file holds, such as ``"result"``; `read_archive` checks it.
    meta : dict
        Anything that JSON holds, with infinities, NaN, integers of any size and NumPy values.
    arrays : mapping of str to ndarray
        Arrays of any type but object.
    """
    header = {"version": FORMAT_VERSION, "kind": kind, "meta": meta, "arrays": list(arrays)}
    text = json.dumps(header, default=_plain)
    target = Path(path).resolve()  # write through a symbolic link instead of replacing it
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: create the folder {target.parent} first.")
    temporary = target.with_name(f".quasibayes-{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            _write_zip(file, text, arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    _sync_folder(target.parent)


def read_archive(
    path: str | os.PathLike[str], kind: str
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Read an archive, without unpickling anything.

    Parameters
    ----------
    path : path-like
    kind : str
        What the file must hold.

    Returns
    -------
    meta : dict
    arrays : dict of ndarray

    Raises
    ------
    ArchiveError
        If the file is damaged, foreign, of another kind or from a newer version.
    """
    with open(path, "rb") as file:
        try:
            return _read_zip(file, os.fspath(path), kind)
        except ArchiveError:
            raise
        except _DAMAGE as error:
            raise ArchiveError(
                f"{path} is damaged or is not a quasibayes {kind} ({error}). Check the path, or "
                "restore the file from a copy."
            ) from error


def _write_zip(file: BinaryIO, header: str, arrays: Mapping[str, Array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), header)
        for number, (name, values) in enumerate(arrays.items()):
            array = np.asarray(values)
            if array.dtype.hasobject:
                raise TypeError(f"The array {name!r} holds Python objects, which are not stored.")
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _read_zip(file: BinaryIO, path: str, kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    with zipfile.ZipFile(file) as archive:
        header = json.loads(archive.read(_HEADER))
        if header["version"] > FORMAT_VERSION:
            raise ArchiveError(
                f"{path} was written by a newer quasibayes: it has format {header['version']}, "
                f"and this version reads up to {FORMAT_VERSION}. Upgrade quasibayes to open it."
            )
        if header["kind"] != kind:
            raise ArchiveError(f"{path} holds a {header['kind']}, not a {kind}. Check the path.")
        if member_name := archive.testzip():  # before a damaged shape can claim memory
            raise zipfile.BadZipFile(f"bad checksum in {member_name}")
        arrays = {}
        for number, name in enumerate(header["arrays"]):
            with archive.open(f"{number}.npy") as member:
                arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
        return header["meta"], arrays


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} cannot be stored in an archive's header.")


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":  # the rename itself must reach the disk; Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
