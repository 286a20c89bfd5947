from django.urls import path

from portal.web.views.people import audit_log

routes = [path("app/<org>/audit/", audit_log, name="audit_log")]
