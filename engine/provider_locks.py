"""The provider versions in a dependency lock file.

Checksums are left out: they differ between platforms, and between a registry's build and the mirror's.
"""

import re

FILE = ".terraform.lock.hcl"
_ENTRY = re.compile(r'^provider "([\w.:/-]+)" \{\s*version\s*= "([\w.+-]+)"', re.MULTILINE)


def versions_in(text: str) -> dict[str, str]:
    return dict(_ENTRY.findall(text))


def as_file(versions: dict[str, str]) -> str:
    return "".join(
        f'provider "{name}" {{\n  version = "{version}"\n}}\n' for name, version in versions.items()
    )
