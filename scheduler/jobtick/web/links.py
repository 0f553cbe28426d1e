"""Addresses. All are relative, so the dashboard need not know its host, its scheme or the path it is under."""

from functools import cache
from importlib.resources import files
from urllib.parse import quote, urlencode
from zlib import crc32

from flask import request


def link_to(page: str = "", /, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value}, quote_via=quote)
    root = "../" * (request.path.count("/") - 1) or "./"
    return f"{root}{page}?{query}" if query else root + page


def asset(name: str) -> str:
    return link_to(f"static/{name}", v=_fingerprint(name))


@cache
def _fingerprint(name: str) -> str:
    return f"{crc32((files('jobtick.web') / 'static' / name).read_bytes()):08x}"
