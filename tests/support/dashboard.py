"""The dashboard in this process."""

from jobtick.web import create_app

TOKEN = "made-up-token-of-the-dashboard"


def dashboard_client(*server, **options):
    """A client that the application has let in."""
    return create_app(*server, authorize=lambda environ: True, **options).test_client()
