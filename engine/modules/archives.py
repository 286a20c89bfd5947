"""Turning an uploaded .zip or .tar.gz into a clean folder, and a folder into a stored archive."""

import io
import posixpath
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from engine.errors import ModuleError
from engine.limits import Limit
from engine.modules.declarations import is_configuration
from engine.root_module import GENERATED_PREFIX

_CLUTTER = re.compile(
    r"__MACOSX|\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|\.git|\.terraform|\.terragrunt-cache"
)
# The author's own working files. A root module would load them, behind the form's back.
_WORKING_FILES = re.compile(
    r".*\.tfstate(\..*)?|\.terraform\.lock\.hcl|terraform\.tfvars(\.json)?|.*\.auto\.tfvars(\.json)?"
)
_SIDE_FOLDERS = {"example", "examples", "test", "tests"}
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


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


def unpack(upload: IO[bytes], destination: Path, subfolder: str = "") -> Unpacked:
    """Unpack into an empty folder and find the module. Links become copies."""
    if upload.seek(0, io.SEEK_END) > Limit.ARCHIVE_BYTES.get():
        raise ModuleError(f"The archive is larger than the limit ({Limit.ARCHIVE_BYTES}).")
    writer = _Writer(destination)
    try:
        for member in _members(upload):
            writer.add(member)
        writer.copy_links()
    except _DAMAGE as error:
        raise ModuleError(f"The file cannot be read as a .zip or .tar.gz archive: {error}") from error
    tree = destination
    while len(entries := list(tree.iterdir())) == 1 and entries[0].is_dir():
        tree = entries[0]
    module = _named_folder(destination, tree, subfolder) if subfolder.strip() else _find_module(tree)
    return Unpacked(tree, module.relative_to(tree).as_posix().removesuffix("."), writer.left_out)


def pack(tree: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for path in sorted(tree.iterdir()):
            tar.add(path, path.name, filter=_without_clutter)
    return buffer.getvalue()


def extract(archive: bytes, destination: Path) -> None:
    """Unpack an archive that `pack` made."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(destination, filter="data")


def _without_clutter(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if _CLUTTER.fullmatch(posixpath.basename(member.name)):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="")


def _members(upload: IO[bytes]) -> Iterator[_Member]:
    upload.seek(0)
    is_zip = upload.read(2) == b"PK"
    upload.seek(0)
    if is_zip:
        with zipfile.ZipFile(upload) as archive:
            for info in archive.infolist():
                # PowerShell's Compress-Archive writes backslashes.
                name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16
                if info.flag_bits & 1:
                    raise ModuleError(f"{name} is protected by a password. Upload the archive without one.")
                if stat.S_ISLNK(mode):
                    target = archive.open(info).read(4096).decode()
                    yield _Member(
                        name, mode, 0, lambda: None, posixpath.join(posixpath.dirname(name), target)
                    )
                elif not name.endswith("/"):
                    yield _Member(name, mode, info.file_size, partial(archive.open, info))
        return
    if not tarfile.is_tarfile(upload):
        raise ModuleError("The file is not a .zip or .tar.gz archive.")
    with tarfile.open(fileobj=upload) as tar:
        for entry in tar:
            link = entry.linkname if entry.islnk() else None
            if entry.issym():
                link = posixpath.join(posixpath.dirname(entry.name), entry.linkname)
            opener = partial(tar.extractfile, entry) if entry.isfile() else lambda: None
            yield _Member(entry.name + "/" * entry.isdir(), entry.mode, entry.size, opener, link)


class _Writer:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.left_out: list[str] = []
        self._links: list[tuple[Path, _Member]] = []
        self._files = self._bytes = 0

    def add(self, member: _Member) -> None:
        path = self._inside(member.name)
        if path is None:
            raise ModuleError(f"{member.name} would be written outside the module's folder.")
        parts = path.relative_to(self.root).parts
        # Clutter counts too: it must be decompressed to be skipped.
        self._count(member.name, member.size)
        if member.name.endswith("/") or any(_CLUTTER.fullmatch(part) for part in parts):
            return
        if _WORKING_FILES.fullmatch(path.name):
            self.left_out.append("/".join(parts))
        elif path.name.startswith(GENERATED_PREFIX):
            raise ModuleError(f"{member.name}: names that start with {GENERATED_PREFIX} are reserved.")
        elif member.link is not None:
            self._links.append((path, member))
        elif content := member.open():
            self._write(path, content.read(), member.mode)
        else:
            raise ModuleError(f"{member.name} is a device or a pipe, not a file.")

    def copy_links(self) -> None:
        for path, member in self._links:
            target = self._inside(member.link or "")
            if target is None or not target.exists():
                raise ModuleError(f"{member.name} is a link to something that is not in the archive.")
            for source in sorted(target.rglob("*")) if target.is_dir() else [target]:
                if source.is_file():
                    self._count(member.name, source.stat().st_size)
                    self._write(path / source.relative_to(target), source.read_bytes(), source.stat().st_mode)

    def _inside(self, name: str) -> Path | None:
        relative = PurePosixPath(posixpath.normpath(name))
        outside = relative.is_absolute() or ".." in relative.parts or re.match(r"[A-Za-z]:/", name)
        return None if outside else self.root / relative

    def _count(self, name: str, size: int) -> None:
        self._files += 1
        self._bytes += size
        if self._files > Limit.ARCHIVE_FILES.get():
            raise ModuleError(
                f"At {name}, the archive has more files than the limit ({Limit.ARCHIVE_FILES})."
            )
        if self._bytes > Limit.UNPACKED_BYTES.get():
            raise ModuleError(
                f"At {name}, the archive unpacks to more than the limit ({Limit.UNPACKED_BYTES})."
            )

    def _write(self, path: Path, content: bytes, mode: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o755 if mode & 0o100 else 0o644)


def _module_folders(tree: Path) -> list[Path]:
    return sorted({path.parent for path in tree.rglob("*") if is_configuration(path)})


def _find_module(tree: Path) -> Path:
    folders = _module_folders(tree)
    if not folders:
        raise ModuleError("The archive holds no .tf or .tofu file.")
    main = [
        folder for folder in folders if not _SIDE_FOLDERS & set(folder.relative_to(tree).parts)
    ] or folders
    outermost = [folder for folder in main if not set(folder.parents) & set(main)]
    if len(outermost) > 1:
        raise ModuleError(
            f"The archive holds several modules. Name the folder of one: {_list(tree, outermost)}."
        )
    return outermost[0]


def _named_folder(destination: Path, tree: Path, subfolder: str) -> Path:
    """The folder may be named with or without the folders that wrap everything."""
    wanted = subfolder.strip().replace("\\", "/").strip("/")
    folders = _module_folders(tree)
    for base in (tree, *tree.parents):
        if base.is_relative_to(destination) and base / wanted in folders:
            return base / wanted
    raise ModuleError(f"The archive has no module in “{wanted}”. It has these: {_list(tree, folders)}.")


def _list(tree: Path, folders: list[Path]) -> str:
    return ", ".join(folder.relative_to(tree).as_posix() for folder in folders[:20])
