"""A project whose second database is the one at DATABASE_URL."""

import os
from urllib.parse import parse_qs, urlsplit

_url = urlsplit(os.environ["DATABASE_URL"])
_other = {"ENGINE": "django.db.backends.sqlite3", "NAME": _url.path[1:], "OPTIONS": {"timeout": 30}}
if _url.scheme != "sqlite":
    _host = parse_qs(_url.query)["host"][0]
    _other = {"ENGINE": "django.db.backends.postgresql", "NAME": _url.path[1:], "HOST": _host, "USER": "app"}

SECRET_KEY = "only-for-tests"
INSTALLED_APPS = ["jobtick.django"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "default.db"}, "other": _other}
