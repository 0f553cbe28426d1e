"""Makes a service for each target of an Apprise URL. Importing this needs the `notify` extra."""

import logging
from urllib.parse import parse_qs

from apprise import Apprise
from apprise.plugins import url_to_dict
from apprise.utils.parse import parse_urls

from jobtick.alerts.apprise_services import Service
from jobtick.errors import ScheduleError
from jobtick.runtime.masking import url_outline


def services_in(text: str) -> dict[str, Service]:
    """Each under a name that is its URL, followed by its target if the URL has several."""
    logging.getLogger("apprise").disabled = True  # its warnings can repeat parts of the URL
    # Apprise takes several URLs with commas between them as one.
    urls = parse_urls(text)  # type: ignore[no-untyped-call]
    if not urls or any(Apprise.instantiate(url) is None for url in urls):
        raise ScheduleError(
            f"Invalid value for notify: {url_outline(text)} (give an http(s):// webhook, or a URL that Apprise "
            "knows, such as slack://, tgram:// or mailto://)"
        )
    return {name: service for url in urls for name, service in _by_target(url).items()}


def _by_target(url: str) -> dict[str, Service]:
    """A URL stays whole unless its service would send one message to each of the targets that it lists."""
    options = parse_qs(url.partition("?")[2].lower())
    whole = Service(Apprise.instantiate(url), options)
    listed = url_to_dict(url).get("targets") or []  # type: ignore[no-untyped-call]
    targets = {target.strip() for each in listed for target in str(each).split(",")}
    if whole.keeps_incidents or not whole.messages == len(targets) > 1:
        return {url: whole}
    parts = {}
    for target in sorted(targets):
        plugin = Apprise.instantiate(url_to_dict(url) | {"targets": [target]})  # type: ignore[no-untyped-call]
        if plugin is None or (part := Service(plugin, options)).messages != 1:
            return {url: whole}
        parts[f"{url} {target}"] = part
    return parts
