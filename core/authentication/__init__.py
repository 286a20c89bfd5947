"""Second factors and single sign-on, on django-allauth."""
