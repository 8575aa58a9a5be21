"""Reading and writing the chunks of one Zarr v3 array.

Zarr writes the metadata, but chunks go straight between fsspec and numcodecs. That way a lost chunk is
an error instead of a fill value under every zarr version, and a plane decodes into its final place.
"""

import hashlib
import itertools
import json
import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numcodecs
import numpy as np
from fsspec import AbstractFileSystem

from msgaze.core.compiling import kernel
from msgaze.core.errors import StoreError, some

_CHECKSUM = numcodecs.CRC32C(location="end")
_TEXT = numcodecs.VLenUTF8()
_UNCOMPRESSED = 2  # A flag in Blosc's header.
FINGERPRINT = "msgaze_fingerprint"

numcodecs.blosc.use_threads = False  # As importing zarr also sets: Dask owns the threads.


class Damaged(StoreError):
    """A chunk cannot be used."""

    fault: str


def shuffle(dtype: np.dtype) -> str:
    """Bit shuffling pays where sensors leave the top bits empty; bytes decode twice as fast elsewhere."""
    return "bitshuffle" if dtype.kind in "iu" and dtype.itemsize == 2 else "shuffle"


def full_scale(bit_depth: int) -> int:
    return 2**bit_depth - 1


def to_unit(values: np.ndarray, bit_depth: int | None, out: np.ndarray | None = None) -> np.ndarray:
    """Pixels as float32, integers scaled to 0..1 by their bit depth."""
    if bit_depth and out is not None and out.flags.c_contiguous and values.itemsize <= 2:
        _divide(np.ravel(values), np.float32(full_scale(bit_depth)), out.reshape(-1))
        return out
    return np.divide(values, full_scale(bit_depth) if bit_depth else 1, out=out, dtype=np.float32)


@kernel
def _divide(values: np.ndarray, top: float, out: np.ndarray) -> None:
    """Three times as fast as NumPy, which converts through a buffer."""
    for i in range(len(values)):
        out[i] = np.float32(values[i]) / top


@dataclass(frozen=True)
class StoredArray:
    """An array in a store. It holds all that a worker needs to read or write it."""

    fs: AbstractFileSystem
    path: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    dims: tuple[str, ...]
    attrs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_metadata(cls, fs: AbstractFileSystem, path: str, metadata: dict[str, Any]) -> "StoredArray":
        kind = metadata["data_type"]
        if isinstance(kind, dict):  # Dates and durations.
            kind = f"{kind['name'].removeprefix('numpy.')}[{kind['configuration']['unit']}]"
        chunks = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        dims = metadata.get("dimension_names") or ()
        dtype = np.dtype(object if kind == "string" else kind)
        return cls(
            fs, path, tuple(metadata["shape"]), tuple(chunks), dtype, tuple(dims), metadata["attributes"]
        )

    def key(self, index: tuple[int, ...]) -> str:
        return "/".join([self.path, "c", *map(str, index)])

    def pieces(self, region: tuple[slice, ...]) -> Iterator[tuple[tuple[int, ...], Any, Any]]:
        """Each chunk that meets `region`: its index, and the shared part within it and within the region."""
        axes = [_spans(part.start, part.stop, step) for part, step in zip(region, self.chunks, strict=True)]
        for piece in itertools.product(*axes):
            index, inside, part = zip(*piece, strict=True) if piece else ((), (), ())
            yield index, (*inside, ...), (*part, ...)

    @cached_property
    def _strides(self) -> list[int]:
        return [self.dtype.itemsize * math.prod(self.chunks[axis + 1 :]) for axis in range(len(self.chunks))]

    def encoded(
        self, block: np.ndarray, region: tuple[slice, ...]
    ) -> Iterator[tuple[tuple[int, ...], bytes]]:
        """Every chunk of a region that ends on chunk edges. Its last four bytes are its checksum."""
        modes = {"shuffle": numcodecs.Blosc.SHUFFLE, "bitshuffle": numcodecs.Blosc.BITSHUFFLE}
        blosc = numcodecs.Blosc("lz4", 5, modes[shuffle(self.dtype)])
        block = block.astype(object) if self.dtype == object else block
        for index, inside, part in self.pieces(region):
            chunk = block[part]
            if chunk.shape != self.chunks:
                chunk = np.full(self.chunks, "" if self.dtype == object else 0, self.dtype)
                chunk[inside] = block[part]
            flat = np.ascontiguousarray(chunk, self.dtype).reshape(-1)
            packed = blosc.encode(_TEXT.encode(flat) if self.dtype == object else flat)
            yield index, _CHECKSUM.encode(packed).tobytes()

    def indices(self) -> list[tuple[int, ...]]:
        return list(np.ndindex(*(-(-n // step) for n, step in zip(self.shape, self.chunks, strict=True))))

    def held(self, index: tuple[int, ...], scenes: np.ndarray | None) -> list[str]:
        """The scenes in a chunk."""
        if scenes is None or self.dims[:1] != ("scene",):
            return []
        return list(scenes[index[0] * self.chunks[0] :][: self.chunks[0]])

    def fingerprint(self, checksums: Mapping[tuple[int, ...], Any]) -> str:
        return hashlib.sha256(
            repr((self.shape, self.dtype.str, sorted(checksums.items()))).encode()
        ).hexdigest()[:32]

    def fetch(self, index: tuple[int, ...], scenes: np.ndarray | None = None) -> tuple[Any, bytes]:
        """The compressed bytes of a chunk, checked, and their checksum."""
        try:
            sealed = self.fs.cat_file(self.key(index))
            # Shorter than Blosc's header is no chunk, though four zero bytes are the checksum of nothing.
            if len(sealed) >= 20:
                return _CHECKSUM.decode(sealed), sealed[-4:]
            fault = "is empty or cut short"
        except FileNotFoundError:
            fault = "is missing"
        except RuntimeError:
            fault = "is damaged (its checksum fails)"
        held = f" It holds scene {some(names)}." if (names := self.held(index, scenes)) else ""
        error = Damaged(
            f"Chunk {self.key(index)} {fault}.{held} Restore it from a copy, or build the store again."
        )
        error.fault = fault
        raise error

    def read(self, region: tuple[slice, ...], out: np.ndarray, scenes: np.ndarray | None = None) -> None:
        """Fill `out` with a region, scaled to 0..1 where it is of another type than the store."""
        bit_depth = self.attrs.get("bit_depth") if self.dtype.kind in "iu" else None
        strides = self._strides
        for index, inside, part in self.pieces(region):
            packed, target = self.fetch(index, scenes)[0], out[part]
            if self.dtype == object:
                target[...] = _TEXT.decode(numcodecs.blosc.decompress(packed)).reshape(self.chunks)[inside]
            elif target.shape == self.chunks and target.dtype == self.dtype and target.flags.c_contiguous:
                numcodecs.blosc.decompress(packed, target.reshape(-1).view(np.uint8))
            else:
                end = sum((part.stop - 1) * step for part, step in zip(inside, strides, strict=False))
                first = sum(part.start * step for part, step in zip(inside, strides, strict=False))
                values = np.ndarray(
                    target.shape, self.dtype, _decoded(packed, end + self.dtype.itemsize), first, strides
                )
                if target.dtype == self.dtype:
                    target[...] = values
                else:
                    to_unit(values, bit_depth, target)

    def load(self, region: tuple[slice, ...] | None = None) -> np.ndarray:
        region = region or tuple(slice(0, n) for n in self.shape)
        out = np.empty([part.stop - part.start for part in region], self.dtype)
        self.read(region, out)
        return out

    def check_unchanged(self) -> None:
        """Refuse to read a store that was replaced since it was opened: its labels may have moved."""
        try:
            current = json.loads(self.fs.cat_file(f"{self.path}/zarr.json"))["attributes"].get(FINGERPRINT)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            current = None
        if current != self.attrs[FINGERPRINT]:
            raise StoreError(
                f"{self.path} has changed or gone since it was opened, or this machine cannot see it. "
                "Open it again."
            )


@lru_cache(maxsize=1024)
def _spans(start: int, stop: int, step: int) -> list[tuple[int, slice, slice]]:
    """`pieces` along one axis."""
    ends = [
        (i, max(start, i * step), min(stop, (i + 1) * step)) for i in range(start // step, -(-stop // step))
    ]
    return [(i, slice(a - i * step, b - i * step), slice(a - start, b - start)) for i, a, b in ends]


def _decoded(packed: Any, n_bytes: int) -> bytes:
    """At least the first `n_bytes` of a Blosc frame. A small scene on a large canvas needs only its first rows.

    A frame's blocks decode independently, so a header that states a shorter length stops the work there.
    """
    flags, _, whole, block = struct.unpack_from("<2B2I", packed, 2)
    needed = -(-n_bytes // block) * block
    if needed < whole and not flags & _UNCOMPRESSED:
        packed = bytearray(packed)
        struct.pack_into("<I", packed, 4, needed)
    return numcodecs.blosc.decompress(packed)
