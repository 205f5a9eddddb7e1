"""A file, a folder or an archive as a list of files. Nothing is unpacked under its own name."""

import bz2
import gzip
import io
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any, NoReturn

from qgt_core import InputError, TooLargeError
from qgt_core.runs.resources import format_bytes, require_memory

MAX_BYTES = 2 * 10**9
MAX_FILES = 1_000_000
FREE_EXPANSION_BYTES = 10**8
MAX_EXPANSION = 200

_STREAMS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
)
_PARSING_BYTES_PER_BYTE = 8
_BYTES_THAT_ALWAYS_FIT = 10**6


@contextmanager
def _unpacking(shown: object) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise InputError(f"Cannot read {shown}: {error}. Check that it is whole.") from None


@dataclass(frozen=True)
class File:
    """One file that a reader is given.

    Attributes:
        path: Its place within the folder or archive, with forward slashes.
        shown: What messages call it.
        others: The files around it, by lower-case path.
    """

    path: str
    shown: str
    size: int
    open: Callable[[], Any]
    encoding: str
    others: Mapping[str, "File"] = field(repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def beside(self, name: str) -> "File | None":
        """The file at ``name``, relative to this one's folder, in any letter case."""
        return self.others.get((self.path.removesuffix(self.name) + name).lower())

    def fail(self, problem: str, line: int | None = None) -> NoReturn:
        """Refuse the file, naming it and the line."""
        raise InputError(f"{self.place(line)}: {problem}") from None

    def place(self, line: int | None) -> str:
        return self.shown if line is None else f"{self.shown}, line {line}"

    def _require_room(self, size: int) -> None:
        if size > MAX_BYTES:
            raise TooLargeError(f"{self.shown} is over {format_bytes(MAX_BYTES)}. Split it.")
        if size > _BYTES_THAT_ALWAYS_FIT:
            require_memory(size * _PARSING_BYTES_PER_BYTE, f"Reading {self.shown}", "Split it.")

    def bytes(self) -> bytes:
        self._require_room(self.size)
        with _unpacking(self.shown), self.open() as stream:
            content = stream.read()
        self._require_room(len(content))  # More than its size, if it was compressed.
        return content

    @cached_property
    def head(self) -> str:
        """The first few thousand characters, for recognising a format."""
        with _unpacking(self.shown), self.open() as stream:
            return stream.read(8192).decode(self.encoding, "replace")

    def stream(self) -> IO[str]:
        """The text, with every kind of line ending as a newline."""
        content = self.bytes()
        try:
            content.decode(self.encoding)
        except UnicodeError as error:
            self.fail(
                f"this is not {self.encoding.removesuffix('-sig').upper()} text. Save it as UTF-8, "
                "or pass --encoding (cp1252 or utf-16 for files from Windows).",
                content.count(b"\n", 0, getattr(error, "start", 0)) + 1,
            )
        return io.TextIOWrapper(io.BytesIO(content), self.encoding)

    def lines(self) -> list[tuple[int, str]]:
        """The number and stripped text of each line that is not blank."""
        return [(k, text) for k, line in enumerate(self.stream(), 1) if (text := line.strip())]


Entry = tuple[str, int, Callable[[], Any]]


def check_expansion(path: object, packed: int, size: int) -> None:
    """Refuse compressed data that grows out of all proportion."""
    limit = min(MAX_BYTES, FREE_EXPANSION_BYTES + MAX_EXPANSION * packed)
    if size > limit:
        raise TooLargeError(
            f"{path} expands to more than {format_bytes(limit)}, the limit for an archive of its "
            "size. If you trust it, unpack it and pass the result."
        )


def _checked(path: Path, entries: list[Entry]) -> list[Entry]:
    check_expansion(path, path.stat().st_size, sum(size for _, size, _ in entries))
    cleaned = []
    for name, size, opener in entries:
        member = PureWindowsPath(name)
        if member.anchor or ".." in member.parts:
            raise InputError(f"{path} is refused: it names {name!r}, a path outside itself.")
        cleaned.append((member.as_posix(), size, opener))
    return cleaned


def _tar_entries(path: Path, archive: tarfile.TarFile) -> list[Entry]:
    entries: list[Entry] = []
    for member in archive:
        if member.isfile():
            entries.append((member.name, member.size, partial(archive.extractfile, member)))
        elif not member.isdir():
            raise InputError(f"{path} is refused: {member.name!r} is a link or a device.")
    return _checked(path, entries)


def _entries(path: Path, stack: ExitStack) -> list[Entry]:
    suffix, inner = path.suffix.lower(), path.stem
    if suffix == ".zip":
        archive = stack.enter_context(zipfile.ZipFile(path))
        members = [member for member in archive.infolist() if not member.is_dir()]
        return _checked(
            path, [(m.filename, m.file_size, partial(archive.open, m)) for m in members]
        )
    if suffix == ".tar":
        return _tar_entries(path, stack.enter_context(tarfile.open(path, "r:")))
    spool = stack.enter_context(tempfile.SpooledTemporaryFile(2**25))  # noqa: SIM115
    with _STREAMS[suffix](path) as stream:
        while block := stream.read(2**22):
            spool.write(block)
            check_expansion(path, path.stat().st_size, spool.tell())
    size = spool.tell()
    spool.seek(0)
    if suffix == ".tgz" or inner.lower().endswith(".tar"):
        return _tar_entries(path, stack.enter_context(tarfile.open(fileobj=spool, mode="r:")))

    @contextmanager
    def rewound() -> Iterator[IO[bytes]]:
        spool.seek(0)
        yield spool

    return [(inner, size, rewound)]


def _unpacked(path: Path, entries: list[Entry]) -> list[Entry]:
    """Compressed files in a folder or archive appear as the files inside, under one limit."""
    packed = sum(size for _, size, _ in entries) if path.is_dir() else path.stat().st_size
    names, sizes, total = {name for name, _, _ in entries}, dict[str, int](), 0

    def content(name: str, opener: Callable[[], Any]) -> IO[bytes]:
        nonlocal total
        total -= sizes.get(name, 0)
        whole = io.BytesIO()
        with opener() as raw, _STREAMS[Path(name).suffix.lower()](raw) as stream:
            while block := stream.read(2**22):
                whole.write(block)
                check_expansion(path, packed, total + whole.tell())
        sizes[name] = whole.tell()
        total += sizes[name]
        whole.seek(0)
        return whole

    def inner(name: str, size: int, opener: Callable[[], Any]) -> Entry:
        stem, _, suffix = name.rpartition(".")
        if suffix.lower() not in ("gz", "bz2", "xz") or stem.endswith(".tar") or stem in names:
            return name, size, opener
        return stem, size, partial(content, name, opener)

    return [inner(*entry) for entry in entries]


def _on_disk(path: Path, root: Path) -> Entry:
    return path.relative_to(root).as_posix(), path.stat().st_size, partial(path.open, "rb")


def _hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX", "~$")) for part in name.split("/"))


def is_collection(path: Path) -> bool:
    """Whether the path is a folder or an archive, as opposed to one file, compressed or not."""
    tars = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
    return path.is_dir() or path.name.lower().endswith((".zip", *tars))


@contextmanager
def open_files(path: Path, encoding: str = "utf-8-sig") -> Iterator[list[File]]:
    """The files of a folder or archive, without hidden ones, or the one file that is named."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path} is a pipe or a device. Save its content to a file first.")
    with ExitStack() as stack:
        if path.is_dir():
            entries = [_on_disk(found, path) for found in path.rglob("*") if found.is_file()]
        elif path.suffix.lower() in (".zip", ".tar", *_STREAMS):
            with _unpacking(path):
                entries = _entries(path, stack)
        else:
            entries = [_on_disk(path, path.parent)]
        if len(entries) > MAX_FILES:
            raise TooLargeError(f"{path} holds more than {MAX_FILES:,} files. Split it.")
        many = is_collection(path)
        entries = _unpacked(path, entries) if many else entries
        others: dict[str, File] = {}
        files = [
            File(name, f"{path}/{name}" if many else str(path), size, opener, encoding, others)
            for name, size, opener in entries
            if not (many and _hidden(name))
        ]
        others.update((file.path.lower(), file) for file in files)
        yield files
