"""Small modules and archives for tests."""

import io
import tarfile
import zipfile
from functools import cache
from pathlib import Path

from registry.services import read_package

ROOT = Path(__file__).parents[2]

# Needs no provider. `fail` breaks the apply after the first resource, and `pause` slows it there.
SERVICE = """
variable "title" {
  type = string
  validation {
    condition     = length(var.title) >= 3
    error_message = "Use three characters or more."
  }
}
variable "size" {
  type    = string
  default = "small"
}
variable "password" {
  type      = string
  sensitive = true
  default   = null
}
variable "fail" {
  type    = bool
  default = false
}
variable "pause" {
  type    = number
  default = 0
}
resource "terraform_data" "first" {
  input = { title = var.title, password = var.password }
}
resource "terraform_data" "second" {
  triggers_replace = [var.size, var.fail]
  depends_on       = [terraform_data.first]
  provisioner "local-exec" {
    command = "sleep ${var.pause}; ${var.fail ? "echo out of stock; exit 1" : "true"}"
  }
}
output "title" {
  value = var.title
}
output "size" {
  value = var.size
}
output "password" {
  value     = var.password
  sensitive = true
}
"""


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    buffer.name = "module.zip"
    buffer.seek(0)
    return buffer


def tarred(files, links=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content.encode())
            archive.addfile(member, io.BytesIO(content.encode()))
        for name, target in (links or {}).items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    buffer.name = "module.tar.gz"
    buffer.seek(0)
    return buffer


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def package_of(source):
    """`source` is the text of main.tf, or files by name."""
    return _package(tuple(({"main.tf": source} if isinstance(source, str) else source).items()))


@cache
def _package(files):
    return read_package(zipped(dict(files)), validate=False)
