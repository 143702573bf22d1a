"""Opens capture files: pcap or pcapng, plain or packed; one, several, a folder of them, or standard input."""

import io
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from gateway.capture.files import pcap, pcapng
from gateway.capture.files.folders import files_in
from gateway.capture.files.merge import Merger
from gateway.capture.files.packings import unpacked
from gateway.capture.files.reader import Reader
from gateway.core import words
from gateway.core.batch import FEW_FRAMES, Batch
from gateway.core.errors import UserError
from gateway.core.sighting import Interface

WINDOW_BYTES = 512 << 10  # read at a time
PREAMBLE_BYTES = 64  # a packed file that is no longer than this can hold no frame
READERS: dict[bytes, type[Reader]] = dict.fromkeys(pcap.MAGICS, pcap.PcapReader) | {pcapng.MAGIC: pcapng.PcapngReader}


class EmptyError(UserError):
    """A rotation has only just begun the file."""


class ForeignError(UserError):
    """The file is something other than a capture."""


class CaptureFile:
    """One file. Among several it is open only while its time lasts, so rotated ones take the memory of one."""

    def __init__(self, path: str, interfaces: list[Interface], batch_frames: int, window: int) -> None:
        self.name = "standard input" if path == "-" else path
        self.size: int | None = None  # on disk; None for a pipe
        self.warning: str | None = None
        self._path, self._interfaces, self._batch_frames, self._window = path, interfaces, batch_frames, window
        self._file: io.BufferedReader | None = None
        self._reader: Reader | None = None
        self._read = False

    @property
    def position(self) -> int:
        if self._file is None:
            return (self.size or 0) * self._read
        return self._file.tell() if self._file.seekable() else 0

    def reader(self) -> Reader:
        self._reader = self._reader or self._open(self._interfaces)
        self._read = True
        return self._reader

    def first_time(self) -> int:
        """No later than its first frame."""
        if self._path == "-" or not Path(self._path).is_file():  # it can be read only once
            self.reader()
            return 0
        try:
            reader = self._open([])
            try:
                return int(reader.batch.frame(0)[0]) if reader.read() else 0
            except UserError:  # it is raised again when the file is read
                return 0
        finally:
            self.close()

    def close(self) -> None:
        if self._reader and self._reader.cut_off:
            self.warning = (
                f"{self.name} is cut off after frame {self._reader.frames_read}; the results cover what is there."
            )
        if self._file and self._path != "-":
            self._file.close()
        self._file = self._reader = None

    def _open(self, interfaces: list[Interface]) -> Reader:
        try:
            file: Any = sys.stdin.buffer if self._path == "-" else Path(self._path).open("rb")  # noqa: SIM115
            self._file, state = file, os.fstat(file.fileno())
            self.size = state.st_size if stat.S_ISREG(state.st_mode) else None
            stream = unpacked(file)
            head = stream.read(4)
        except EOFError as error:
            raise EmptyError(f"cannot read {self.name}: it ends in the middle of its compressed data.") from error
        except OSError as error:
            raise UserError(f"cannot read {self.name}: {error.strerror or error}.") from error
        if not head:
            raise EmptyError(f"{self.name} is empty. Name a pcap or pcapng capture.")
        if head not in READERS:
            raise ForeignError(
                f"{self.name} is not a capture. Name a pcap or pcapng file, "
                "plain or packed with gzip, zstd, xz, bzip2 or lz4."
            )
        return READERS[head](stream, self.name, head, Batch(interfaces, self._batch_frames), self._window)


class Captures:
    """`with Captures(paths) as captures: for batch in captures: ...` yields the files' frames, merged by time."""

    def __init__(self, paths: Sequence[str | Path], batch_frames: int = FEW_FRAMES) -> None:
        self._interfaces: list[Interface] = []
        self._batch_frames = batch_frames
        self._files: list[CaptureFile] = []
        self._first_times: list[int] = []
        self._foreign: list[str] = []
        self._lost: list[str] = []
        found = files_in(paths)
        window = max(WINDOW_BYTES // min(len(found) or 1, 8), 8 << 10)
        try:
            for path, in_folder in found:
                self._add(CaptureFile(path, self._interfaces, batch_frames, window), len(found) == 1, in_folder)
        except BaseException:
            self.__exit__()
            raise
        if not self._files:
            where = paths[0] if len(paths) == 1 else f"these {len(paths)} paths"
            raise UserError(f"there is no capture in {where}. Name pcap or pcapng files, or a folder of them.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._files:
            file.close()

    def __iter__(self) -> Iterator[Batch]:
        if len(self._files) > 1:
            yield from Merger(self._files, self._first_times, Batch(self._interfaces, self._batch_frames))
        else:
            yield from self._files[0].reader()
            self._files[0].close()

    @property
    def names(self) -> list[str]:
        return [file.name for file in self._files]

    @property
    def size(self) -> int | None:
        """Bytes on disk, or None for a pipe."""
        sizes = [file.size for file in self._files]
        return None if None in sizes else sum(filter(None, sizes))

    @property
    def position(self) -> int:
        """How much of `size` has been read."""
        return sum(file.position for file in self._files)

    @property
    def warnings(self) -> list[str]:
        warnings = [file.warning for file in self._files if file.warning]
        warnings += [f"{name} is cut off before any of it can be unpacked, and is left out." for name in self._lost]
        if self._foreign:
            others = f", and {words.count(len(self._foreign) - 1, 'other file')}" * (len(self._foreign) > 1)
            warnings.append(f"left out what is no capture: {self._foreign[0]}{others}.")
        return warnings

    def _add(self, file: CaptureFile, alone: bool, in_folder: bool) -> None:
        self._files.append(file)
        try:
            if alone:
                file.reader()
            else:
                self._first_times.append(file.first_time())
        except (EmptyError, ForeignError) as error:
            if not in_folder and (alone or isinstance(error, ForeignError)):
                raise
            self._files.pop().close()
            if isinstance(error, ForeignError):
                self._foreign.append(file.name)
            elif (file.size or 0) > PREAMBLE_BYTES:
                self._lost.append(file.name)
