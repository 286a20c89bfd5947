import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")

app = Celery("formwork")
app.config_from_object("django.conf:settings", namespace="CELERY")
# Threads other than this one find the app as the default.
app.set_default()
