"""The Django project and every way in: pages, API, protocols and the command line."""
