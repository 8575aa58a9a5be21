"""The lines of an EyeLink ASC file: recording blocks, samples, events and messages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from msgaze.core.errors import InputError, reading
from msgaze.readers.tables.cells import NumberReader
from msgaze.readers.tables.delimited import encoding_of, open_bytes
from msgaze.readers.trackers import pupils
from msgaze.readers.trackers import recording as rec
from msgaze.readers.trackers.hints import Options

_CHUNK_BYTES = 8 << 20
_EVENTS = {b"EFIX": "fixation", b"ESACC": "saccade", b"EBLINK": "blink"}
_OFFSET = r"([-+]?\d+(?:\.\d+)?)"
_LOST = 32_767  # edf2asc can be told to write lost gaze as a huge number.


@dataclass
class Block:
    """One recording, from START to END. `eyes` and `space` are by "SAMPLES" and "EVENTS"; eyes are "l" and "r"."""

    row: int
    start: float
    eyes: dict[str, str]
    space: dict[str, str] = field(default_factory=dict)
    rate: float = 0
    prescaler: float = 1
    pupil: str = "size"  # Or "area" or "diameter", where the file says so.
    end: float = np.inf
    end_row: float = np.inf
    n: int = 0


class Message(NamedTuple):
    row: int
    time: float  # With its offset taken off.
    text: str
    recording: bool  # Whether it stands within a block.


class Asc:
    """A file, read in one pass. Only the lines that are no samples pass through Python."""

    def __init__(self, path: Path, options: Options, with_samples: bool) -> None:
        self.path, self._rule = path, options.eyes
        self.blocks: list[Block] = []
        self.events: list[tuple] = []  # Row, block, kind, eye, start, stop, duration, x, y.
        self._said: list[tuple[int, float, bytes, bool]] = []
        self._numbers = NumberReader(path, options.decimal)
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)
        with reading(path, "an EyeLink ASC file"):
            for rows, lines, is_sample in _lines(path):
                first = max(len(self.blocks) - 1, 0)
                for row, line in zip(
                    rows[~is_sample].tolist(), lines.filter(~is_sample).to_pylist(), strict=True
                ):
                    self._take(row, line)
                for block in self.blocks[first:] if with_samples else ():
                    a, b = np.searchsorted(rows, [block.row, block.end_row])
                    self._add(block, rows[a:b][is_sample[a:b]], lines[a:b].filter(is_sample[a:b]))
            encoding = options.encoding or encoding_of(b"\n".join(said[2] for said in self._said))
            self.messages = [message(row, t, text.decode(encoding), on) for row, t, text, on in self._said]
        if not self.blocks or any(block.end == np.inf for block in self.blocks):
            fault = "is cut short: a recording has no END" if self.blocks else "holds no recording"
            raise InputError(f"{path} {fault}. Convert the EDF file again with edf2asc.")
        self.samples = {name: np.concatenate(self._parts.pop(name)) for name in list(self._parts)}

    def chosen(self, block: Block, what: str) -> str:
        """The eyes of a block's "SAMPLES" or "EVENTS" that the rule wants."""
        return "".join(
            eye for eye in block.eyes[what] if self._rule in ("both", "any") or eye == self._rule[0]
        )

    def refuse_other_space(self, block: Block, what: str) -> None:
        if (space := block.space.get(what, "GAZE")) != "GAZE":
            raise InputError(
                f"{self.path}, row {block.row}: the {what.lower()} are {space} values, which are no pixels. Convert "
                f"the EDF file again with GAZE {what.lower()} (edf2asc -{what[0].lower()}g)."
            )

    def _take(self, row: int, line: bytes) -> None:
        word, *rest = line.split() or [b""]
        block = self.blocks[-1] if self.blocks and self.blocks[-1].end == np.inf else None
        try:
            if word == b"MSG" and len(rest) > 1:
                self._said.append((row, _number(rest[0]), line.split(None, 2)[2].strip(), block is not None))
            elif word == b"START":
                if self.blocks and _number(rest[0]) < self.blocks[-1].start:
                    raise InputError(
                        f"{self.path}, row {row}: time runs backwards. Remove what was pasted twice, or save each "
                        "session as a file of its own."
                    )
                self.blocks.append(
                    Block(row, _number(rest[0]), dict.fromkeys(("SAMPLES", "EVENTS"), _eyes(rest)))
                )
            elif block is None and word == b"END":
                raise InputError(
                    f"{self.path}, row {row}: a recording has no START. Convert the EDF file again."
                )
            elif block is None:
                return
            elif word in _EVENTS:
                start, end, duration = map(_number, rest[1:4])
                x, y = (_number(rest[i]) / block.prescaler if word == b"EFIX" else np.nan for i in (4, 5))
                stop = end + (0.25 if b"." in rest[2] else 1)  # Past the last sample, also at 2 kHz.
                kind, eye = _EVENTS[word], rest[0].decode().lower()
                self.events.append((row, len(self.blocks) - 1, kind, eye, start, stop, duration, x, y))
            elif word == b"END":
                block.end, block.end_row = _number(rest[0]), row
            elif word == b"PRESCALER":
                block.prescaler = _number(rest[0])
            elif word == b"PUPIL" and rest[:1] in ([b"AREA"], [b"DIAMETER"]):
                block.pupil = rest[0].decode().lower()
            elif word in (b"SAMPLES", b"EVENTS"):
                what = word.decode()
                block.eyes[what], block.space[what] = _eyes(rest) or block.eyes[what], rest[0].decode()
                block.rate = _number(rest[rest.index(b"RATE") + 1]) if b"RATE" in rest else block.rate
        except InputError:
            raise
        except (ValueError, IndexError):
            raise self._damaged(row) from None

    def _add(self, block: Block, rows: np.ndarray, lines: pa.Array) -> None:
        """A sample is its time, then x, y and pupil of each eye. Whatever else it has comes after those."""
        eyes, chosen = block.eyes["SAMPLES"], self.chosen(block, "SAMPLES")
        if not (len(rows) and chosen):
            return
        self.refuse_other_space(block, "SAMPLES")
        cells = pc.ascii_split_whitespace(lines.cast(pa.string()), max_splits=3 * len(eyes) + 1)
        if (short := pc.list_value_length(cells).to_numpy() <= 3 * len(eyes)).any():
            raise self._damaged(rows[np.argmax(short)])

        def column(i: int, name: str) -> np.ndarray:
            texts = pc.list_element(cells, i)
            return self._numbers.read(pc.if_else(pc.equal(texts, "."), None, texts), name, rows)

        positions = []
        for eye in chosen:
            x, y = (column(3 * eyes.index(eye) + i, axis) for i, axis in enumerate("xy", 1))
            positions.append((np.where(np.abs(x) < _LOST, x, np.nan) / block.prescaler, y / block.prescaler))
        sizes = pupils.apart([column(3 * eyes.index(eye) + 3, "the pupil") for eye in chosen])
        for name, values in (
            rec.join_eyes(positions) | sizes | {"t": column(0, "the time"), "row": rows}
        ).items():
            self._parts[name].append(values)
        block.n += len(rows)

    def _damaged(self, row: int) -> InputError:
        return InputError(f"{self.path}, row {row} lacks a value. Convert the EDF file again with edf2asc.")


def _lines(path: Path) -> Iterator[tuple[np.ndarray, pa.Array, np.ndarray]]:
    """Chunks of lines with their row numbers, and whether each begins with a digit, as samples do."""
    row = 1
    with open_bytes(path) as file:
        while chunk := file.read(_CHUNK_BYTES) + file.readline():
            data = np.frombuffer(
                chunk.removeprefix(b"\xef\xbb\xbf") + b"\n" * (chunk[-1:] != b"\n"), np.uint8
            )
            edges = np.append(0, np.flatnonzero(data == ord("\n")) + 1).astype(np.int32)
            n, first = len(edges) - 1, data[edges[:-1]]
            lines = pa.Array.from_buffers(pa.binary(), n, [None, pa.py_buffer(edges), pa.py_buffer(data)])
            yield np.arange(row, row + n, dtype=np.int32), lines, (first >= ord("0")) & (first <= ord("9"))
            row += n


def message(row: int, time: float, text: str, recording: bool) -> Message:
    """A number before the text, or after SYNCTIME, is how late the message was sent."""
    late = 0.0
    if leading := re.fullmatch(rf"{_OFFSET}\s+(.*)", text):
        late, text = float(leading[1]), leading[2]
    if trailing := re.fullmatch(rf"SYNCTIME\s+{_OFFSET}", text):
        late = late or float(trailing[1])
    return Message(row, time - late, text, recording)


def _number(word: bytes) -> float:
    return np.nan if word == b"." else float(word.replace(b",", b"."))


def _eyes(words: list[bytes]) -> str:
    return "l" * (b"LEFT" in words) + "r" * (b"RIGHT" in words)
