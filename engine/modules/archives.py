"""Turning an uploaded .zip or .tar.gz into a clean folder, and a folder into a stored archive."""

import io
import posixpath
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from engine.errors import ModuleError
from engine.limits import MEGABYTE, Limit
from engine.modules.declarations import is_configuration
from engine.root_module import GENERATED_PREFIX

_CLUTTER = re.compile(
    r"__MACOSX|\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|\.git|\.terraform|\.terragrunt-cache"
)
_STATE_FILES = re.compile(r".*\.tfstate(\.\d+)?(\.backup|\.lock\.info)?")
# The author's own working files. A root module would load them, behind the form's back.
_WORKING_FILES = re.compile(
    rf"{_STATE_FILES.pattern}|\.terraform\.lock\.hcl|terraform\.tfvars(\.json)?|.*\.auto\.tfvars(\.json)?"
)
_SIDE_FOLDERS = {"example", "examples", "test", "tests"}
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)
_ADVICE = "Leave out .terraform and .git, which are not needed."


class WhichFolder(ModuleError):
    """The archive is sound, but the module's folder in it has to be named."""


@dataclass(frozen=True)
class Unpacked:
    tree: Path
    subfolder: str
    left_out: list[str]


@dataclass(frozen=True)
class _Member:
    name: str
    mode: int
    size: int
    open: Callable[[], IO[bytes] | None]
    link: str | None = None


class _TarEntry(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        # tarfile reads long names and attributes into memory whole, before it reports the entry.
        if not self.isfile() and self.size > MEGABYTE:
            raise ValueError("a name or an attribute is larger than 1 MB")
        return super()._proc_member(tar)  # type: ignore[misc]


def unpack(upload: IO[bytes], destination: Path, subfolder: str = "") -> Unpacked:
    """Unpack into an empty folder and find the module. Links become copies."""
    writer, tree = _Writer(destination, _WORKING_FILES), destination
    writer.add_all(upload)
    while len(entries := list(tree.iterdir())) == 1 and entries[0].is_dir():
        tree = entries[0]
    module = _named_folder(destination, tree, subfolder) if subfolder.strip() else _find_module(tree)
    return Unpacked(tree, module.relative_to(tree).as_posix().removesuffix("."), writer.left_out)


def unpack_configuration(upload: IO[bytes], destination: Path) -> None:
    """An engineer's root module stays as she sent it, with her tfvars and lock file but no state."""
    _Writer(destination, _STATE_FILES).add_all(upload)


def pack(tree: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for path in sorted(tree.iterdir()):
            tar.add(path, path.name, filter=_without_clutter)
    return buffer.getvalue()


def extract(archive: bytes, destination: Path) -> None:
    """Unpack an archive that `pack` made."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        # Debian 12's Python is older than the `filter` argument.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(destination)


def _without_clutter(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if _CLUTTER.fullmatch(posixpath.basename(member.name)):
        return None
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _members(upload: IO[bytes]) -> Iterator[_Member]:
    upload.seek(0)
    is_zip = upload.read(2) == b"PK"
    upload.seek(0)
    return _zip_members(upload) if is_zip else _tar_members(upload)


def _zip_members(upload: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(upload) as archive:
        for info in archive.infolist():
            # PowerShell's Compress-Archive writes backslashes.
            name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16
            if info.flag_bits & 1:
                raise ModuleError(f"{name} is protected by a password. Upload the archive without one.")
            # zipfile puts no bound on the memory that the other methods take.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ModuleError(f"{name} is compressed in an unusual way. Make the .zip with Deflate.")
            link = None
            if stat.S_ISLNK(mode):
                link = posixpath.join(posixpath.dirname(name), archive.open(info).read(4096).decode())
            yield _Member(name, mode, info.file_size, partial(archive.open, info), link)


def _tar_members(upload: IO[bytes]) -> Iterator[_Member]:
    try:
        tar = tarfile.open(fileobj=upload, tarinfo=_TarEntry, errors="replace")  # noqa: SIM115
    except tarfile.ReadError:
        raise ModuleError("The file is not a .zip or .tar.gz archive.") from None
    with tar:
        for entry in tar:
            # tarfile keeps every entry, so its attributes would add up in memory.
            entry.pax_headers = {}
            if len(entry.name) + len(entry.linkname) > 4096:
                raise ModuleError(f"{entry.name[:100]}… has too long a name.")
            link = entry.linkname if entry.islnk() else None
            if entry.issym():
                link = posixpath.join(posixpath.dirname(entry.name), entry.linkname)
            opener = partial(tar.extractfile, entry) if entry.isfile() else lambda: None
            yield _Member(entry.name + "/" * entry.isdir(), entry.mode, entry.size, opener, link)


class _Writer:
    def __init__(self, root: Path, unwanted: re.Pattern[str]) -> None:
        self.root, self.unwanted = root, unwanted
        self.left_out: list[str] = []
        self._links: dict[Path, _Member] = {}
        self._entries: Counter[str] = Counter()
        self._bytes = 0

    def add_all(self, upload: IO[bytes]) -> None:
        if upload.seek(0, io.SEEK_END) > Limit.ARCHIVE_BYTES.get():
            raise ModuleError(f"The archive is larger than the limit ({Limit.ARCHIVE_BYTES}). {_ADVICE}")
        try:
            for member in _members(upload):
                self.add(member)
            self.copy_links()
        except _DAMAGE as error:
            raise ModuleError(f"The file cannot be read as a .zip or .tar.gz archive: {error}") from error

    def add(self, member: _Member) -> None:
        path = self._inside(member.name)
        if path is None:
            raise ModuleError(f"{member.name} would be written outside the module's folder.")
        parts = path.relative_to(self.root).parts
        # Clutter counts too: it must be decompressed to be skipped.
        self._count(member.name, member.size)
        if member.name.endswith("/") or any(_CLUTTER.fullmatch(part) for part in parts):
            return
        if self.unwanted.fullmatch(path.name):
            self.left_out.append("/".join(parts))
        elif path.name.startswith(GENERATED_PREFIX):
            raise ModuleError(f"{member.name}: names that start with {GENERATED_PREFIX} are reserved.")
        elif member.link is not None:
            self._links[path] = member
        elif content := member.open():
            self._write(path, content, member.mode)
        else:
            raise ModuleError(f"{member.name} is a device or a pipe, not a file.")

    def copy_links(self) -> None:
        while self._links:
            self._copy_link(next(iter(self._links)))

    def _copy_link(self, path: Path) -> None:
        member = self._links.pop(path)
        target = self._inside(member.link or "")
        if target is not None:
            # Links on the way to the target, or inside it, must be copies by now.
            inside = [] if target.is_file() else [link for link in self._links if link.is_relative_to(target)]
            for link in (*target.parents, *inside):
                if link in self._links:
                    self._copy_link(link)
        if target is None or not target.exists():
            raise ModuleError(f"{member.name} is a link to something that is not in the archive.")
        for source in sorted(target.rglob("*")) if target.is_dir() else [target]:
            if source.is_file():
                self._count(member.name, source.stat().st_size)
                self._write(path / source.relative_to(target), source.open("rb"), source.stat().st_mode)

    def _inside(self, name: str) -> Path | None:
        relative = PurePosixPath(posixpath.normpath(name))
        outside = relative.is_absolute() or ".." in relative.parts or re.match(r"[A-Za-z]:/", name)
        return None if outside else self.root / relative

    def _count(self, name: str, size: int) -> None:
        kind = "folders" if name.endswith("/") else "files"
        self._entries[kind] += 1
        self._bytes += size
        if self._entries[kind] > Limit.ARCHIVE_FILES.get():
            raise ModuleError(
                f"At {name}, the archive has more {kind} than the limit ({Limit.ARCHIVE_FILES}). {_ADVICE}"
            )
        if self._bytes > Limit.UNPACKED_BYTES.get():
            raise ModuleError(
                f"At {name}, the archive unpacks to more than the limit ({Limit.UNPACKED_BYTES}). {_ADVICE}"
            )

    def _write(self, path: Path, content: IO[bytes], mode: int) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("wb")
        except OSError as error:
            raise ModuleError(
                f"{path.relative_to(self.root)} cannot be unpacked: {error.strerror}."
            ) from None
        # In pieces, because a .zip may state a smaller size than the true one.
        with content, file:
            shutil.copyfileobj(content, file)
        path.chmod(0o755 if mode & 0o100 else 0o644)


def _module_folders(tree: Path) -> list[Path]:
    folders = sorted({path.parent for path in tree.rglob("*") if is_configuration(path)})
    if not folders:
        raise ModuleError("The archive holds no .tf or .tofu file.")
    return folders


def _find_module(tree: Path) -> Path:
    folders = _module_folders(tree)
    main = [
        folder for folder in folders if not _SIDE_FOLDERS & set(folder.relative_to(tree).parts)
    ] or folders
    if len(found := outermost(main)) > 1:
        raise WhichFolder(
            f"The archive holds several modules. Name the folder of one: {listed(tree, found)}."
        )
    return found[0]


def _named_folder(destination: Path, tree: Path, subfolder: str) -> Path:
    """The folder may be named with or without the folders that wrap everything."""
    wanted = subfolder.strip().replace("\\", "/").strip("/")
    folders = _module_folders(tree)
    for base in (tree, *tree.parents):
        if base.is_relative_to(destination) and base / wanted in folders:
            return base / wanted
    raise WhichFolder(f"The archive has no module in “{wanted}”. It has these: {listed(tree, folders)}.")


def outermost(folders: Iterable[Path]) -> list[Path]:
    """Those that are inside none of the others."""
    among = set(folders)
    return sorted(folder for folder in among if among.isdisjoint(folder.parents))


def listed(tree: Path, folders: list[Path]) -> str:
    return ", ".join(folder.relative_to(tree).as_posix() for folder in folders[:20])
