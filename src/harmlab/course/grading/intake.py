"""Whose file is whose, in a folder or in a zip from Canvas or Moodle. No zip is ever unpacked to disk."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from harmlab.errors import HarmlabError

MAX_NOTEBOOK_BYTES = 50_000_000
MAX_TOTAL_BYTES = 4_000_000_000
LITTER = {"__MACOSX", ".ipynb_checkpoints", ".DS_Store", "Thumbs.db"}
CANVAS = re.compile(r"(?P<name>.*?)_(?P<late>LATE_)?(?P<id>\d+)_\d+_.+")
MOODLE = re.compile(r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_.*")
LAB = re.compile(r"(?i)(?:^|[ _-]+)lab[ _-]?\d+\b|^lab[ _-]?\d+[ _-]+")


@dataclass(frozen=True)
class Student:
    """`id` is the LMS's where the file's name gives one, and is always safe as a folder's name."""

    id: str
    name: str


@dataclass(frozen=True)
class Upload:
    """`data` is None when the file could not be read, and `problem` then says why."""

    student: Student
    path: PurePosixPath
    data: bytes | None = field(repr=False)
    problem: str = ""
    late: bool = False


def safe_id(name: str) -> str:
    return re.sub(r"[^\w@.-]+", "_", name.strip()).strip("._")[:80] or "unnamed"


def read_uploads(source: Path) -> list[Upload]:
    files = [(path, data) for path, data in _files(source) if not LITTER & set(path.parts)]
    if not files:
        raise HarmlabError(f"{source} holds no files. Check the path.")
    # A zip of a folder has that folder around everything. It is no student, unless it holds a lone notebook.
    while len(files) > 1 and len({path.parts[0] for path, _ in files}) == 1 and _is_wrapper(files):
        files = [(PurePosixPath(*path.parts[1:]), data) for path, data in files]
    return [_upload(path, data) for path, data in files]


def _is_wrapper(files: list[tuple[PurePosixPath, bytes | str]]) -> bool:
    if MOODLE.fullmatch(files[0][0].parts[0]) or any(len(path.parts) < 2 for path, _ in files):
        return False
    inner = {path.parts[1] for path, _ in files if path.suffix == ".ipynb"}
    return any(not LAB.match(name) for name in inner) and len(inner) > 1


def _upload(path: PurePosixPath, data: bytes | str) -> Upload:
    named = next(filter(None, map(MOODLE.fullmatch, path.parts)), None) or CANVAS.fullmatch(path.name)
    if named:
        student = Student(named["id"], named["name"])
    else:
        folders = [part for part in path.parts[:-1] if not LAB.fullmatch(part)]
        name = folders[0] if folders else LAB.sub("", path.stem).strip(" _-") or path.stem
        student = Student(safe_id(name), name)
    late = bool(named and named.groupdict().get("late"))
    return Upload(student, path, None, data, late) if isinstance(data, str) else Upload(student, path, data, late=late)


def _files(source: Path) -> Iterator[tuple[PurePosixPath, bytes | str]]:
    """Each file's bytes, or why they were not read."""
    too_big = f"over the limit of {MAX_NOTEBOOK_BYTES // 10**6} MB"
    if source.is_dir():
        for file in sorted(file for file in source.rglob("*") if file.is_file()):
            path = PurePosixPath(file.relative_to(source).as_posix())
            yield path, too_big if file.stat().st_size > MAX_NOTEBOOK_BYTES else file.read_bytes()
        return
    if not zipfile.is_zipfile(source):
        raise HarmlabError(f"{source} is neither a folder nor a zip file. Check the path.")
    with zipfile.ZipFile(source) as archive:
        members = sorted((member for member in archive.infolist() if not member.is_dir()), key=lambda one: one.filename)
        if sum(member.file_size for member in members if member.file_size <= MAX_NOTEBOOK_BYTES) > MAX_TOTAL_BYTES:
            raise HarmlabError(f"{source} expands past the limit of {MAX_TOTAL_BYTES // 10**9} GB. Grade it in parts.")
        for member in members:
            parts = [part for part in re.split(r"[/\\]", member.filename) if part not in ("", ".", "..")] or ["unnamed"]
            try:
                yield PurePosixPath(*parts), too_big if member.file_size > MAX_NOTEBOOK_BYTES else archive.read(member)
            except (zipfile.BadZipFile, zlib.error, RuntimeError):
                yield PurePosixPath(*parts), "damaged inside the zip"
