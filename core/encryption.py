"""Model fields that are compressed and encrypted in the database."""

import base64
import zlib
from functools import cache
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.db import models

from engine import values


class WrongKey(Exception):
    def __init__(self) -> None:
        super().__init__(
            "Stored data cannot be decrypted with the configured keys. Restore the file `encryption.key` "
            "in the data folder, or set FORMWORK_ENCRYPTION_KEYS to the keys it was written with."
        )


@cache
def _cipher(keys: tuple[str, ...]) -> MultiFernet:
    return MultiFernet([Fernet(key) for key in keys])


def encrypt(content: bytes) -> bytes:
    # Fernet's tokens are base64, a third larger than what needs storing.
    token = _cipher(tuple(settings.ENCRYPTION_KEYS)).encrypt(zlib.compress(content, level=1))
    return base64.urlsafe_b64decode(token)


def decrypt(stored: bytes) -> bytes:
    try:
        return zlib.decompress(
            _cipher(tuple(settings.ENCRYPTION_KEYS)).decrypt(base64.urlsafe_b64encode(stored))
        )
    except InvalidToken:
        raise WrongKey from None


class EncryptedBytesField(models.BinaryField):
    def get_prep_value(self, value: Any) -> bytes | None:
        return None if value is None else encrypt(value)

    def from_db_value(self, stored: Any, expression: Any, connection: Any) -> bytes | None:
        return None if stored is None else decrypt(bytes(stored))


class EncryptedJSONField(models.Field[Any, Any]):
    """Keeps key order and every digit of a number. None is stored as JSON's null."""

    def get_internal_type(self) -> str:
        return "BinaryField"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> Any:
        return connection.Database.Binary(encrypt(values.dumps(value).encode()))

    def from_db_value(self, stored: Any, expression: Any, connection: Any) -> Any:
        return None if stored is None else values.loads(decrypt(bytes(stored)))
