"""The client that the app shares."""

from jobtick.client.admin import AdminClient
from jobtick.client.blocking import shared


def client() -> AdminClient:
    return shared(AdminClient)
