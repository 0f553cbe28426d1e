"""Whether the packages that the dashboard needs are installed. Asking imports none of them."""

from importlib.util import find_spec

from jobtick.errors import MissingExtraError


def require_web_extra() -> None:
    if not all(map(find_spec, ("flask", "waitress", "prometheus_client"))):
        raise MissingExtraError("The dashboard", "web")
