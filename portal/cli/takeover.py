"""`python -m portal.cli.takeover RUN`: a worker starts this for a run whose supervisor has died."""

import os
import sys

import django

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    django.setup()

    from provisioning.runs.supervisors import outlive_the_worker
    from provisioning.runs.takeover import take_over

    outlive_the_worker()
    take_over(sys.argv[1])
