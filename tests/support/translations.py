"""Japanese wordings of a test's own, which outrank the shipped ones."""

import struct


def translate(settings, folder, wordings):
    """Write a gettext catalog and put it first."""
    wordings = {"": "Content-Type: text/plain; charset=UTF-8\n"} | wordings
    texts = [text.encode() for text in (*wordings, *wordings.values())]
    count, table, start = len(wordings), b"", 28 + 8 * len(texts)
    for text in texts:
        table += struct.pack("<2I", len(text), start)
        start += len(text) + 1
    header = struct.pack("<7I", 0x950412DE, 0, count, 28, 28 + 8 * count, 0, 0)
    (folder / "ja/LC_MESSAGES").mkdir(parents=True)
    (folder / "ja/LC_MESSAGES/django.mo").write_bytes(header + table + b"\0".join(texts) + b"\0")
    settings.LOCALE_PATHS = [folder, *settings.LOCALE_PATHS]
