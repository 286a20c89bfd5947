"""A private provider's files, signed with a key made on the spot."""

import hashlib
import io
import platform
import zipfile
from functools import cache

import pysequoia

from engine import tools
from registry import providers, signing

OS, ARCH = "linux", {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


@cache
def private_key(name="publisher"):
    return pysequoia.Tsk.generate(f"<{name}@example.com>", profile=pysequoia.Profile.RFC4880)


def public_key(name="publisher"):
    return str(private_key(name).extract_certificate())


def signature_of(content, name="publisher", armor=False):
    signer = private_key(name).signer()
    return pysequoia.sign(signer, content, mode=pysequoia.SignatureMode.DETACHED, armor=armor)


def real_program():
    return tools.path("terraform-provider-random").read_bytes()


class Release:
    def __init__(self, program=b"a program", name="dice", version="1.0.0"):
        self.name, self.version = name, version
        self.filename = f"terraform-provider-{name}_{version}_{OS}_{ARCH}.zip"
        member = zipfile.ZipInfo(f"terraform-provider-{name}_v{version}")
        member.external_attr = 0o100755 << 16
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(member, program)
        self.archive = buffer.getvalue()
        self.shasum = hashlib.sha256(self.archive).hexdigest()
        self.checksums = f"{self.shasum}  {self.filename}\n".encode()
        self.platform = {"os": OS, "arch": ARCH, "filename": self.filename, "shasum": self.shasum}

    def publish(self, cast):
        """Returns its platform."""
        key = signing.add_key(cast.owner, cast.organization, public_key())
        provider = providers.create_provider(cast.owner, cast.organization, self.name)
        version = providers.create_version(
            cast.owner, provider, version=self.version, key_id=key.key_id, protocols=["5.0"]
        )
        providers.store_signed_list(
            cast.owner, version, checksums=self.checksums, signature=signature_of(self.checksums)
        )
        created = providers.create_platform(cast.owner, version, **self.platform)
        providers.store_binary(cast.owner, created, io.BytesIO(self.archive))
        return created
