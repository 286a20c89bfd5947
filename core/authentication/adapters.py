"""Where allauth asks the project how to store a secret and how to reach a provider."""

from typing import Any

from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter

from core.authentication.models import FactorSecret
from core.authentication.transport import GuardedSession


class FactorAdapter(DefaultMFAAdapter):
    def encrypt(self, text: str) -> str:
        return str(FactorSecret.objects.create(value=text).pk)

    def decrypt(self, encrypted_text: str) -> str:
        return FactorSecret.objects.get(pk=encrypted_text).value


class ProviderAdapter(DefaultSocialAccountAdapter):
    def get_requests_session(self) -> Any:
        return GuardedSession()
