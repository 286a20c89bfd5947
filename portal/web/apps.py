from django.apps import AppConfig


class WebConfig(AppConfig):
    name = "portal.web"

    def ready(self) -> None:
        # Every process that can queue a run needs the configured broker.
        import portal.celery  # noqa: F401
