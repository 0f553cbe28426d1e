"""An application that prints, logs and raises every secret that it can reach."""

import functools
import logging
import os
import sys
from urllib.parse import urlsplit

import sentry_sdk
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from jobtick import current_run, on_final_failure, on_worker_start, task
from jobtick.opentelemetry import instrument
from jobtick.sentry import JobtickIntegration

RECEIVER = os.environ["RECEIVER"]
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{RECEIVER}/v1/traces")))
instrument(provider)
sentry_sdk.init(RECEIVER.replace("//", "//key@") + "/1", integrations=[JobtickIntegration()])


@on_worker_start
def load_settings():
    os.environ["VAULT_TOKEN"] = os.environ["STORED_BACKWARDS"][::-1]


@task
def charge(*words, api_key, account):
    found = [api_key, account.pop("password"), urlsplit(account["url"]).password, *words]
    found += dict(account["headers"]).values()
    found += [os.environ[name] for name in ("DB_PASSWORD", "VAULT_TOKEN", "JOBS_WEB_TOKEN", "JOBS_NOTIFY")]
    found += [urlsplit(os.environ[name]).password for name in ("DATABASE_URL", "JOBS_REDIS_URL")]
    text = " ".join([*found, account["note"]])
    current_run().report_progress(1, 2, text)
    for letter in text + "\n":
        print(letter, end="", flush=True, file=sys.stderr)
    logging.getLogger("shop").error("refused %s", text)
    raise ValueError(text)


def with_session(function):
    return functools.wraps(function)(lambda *args: function("session", *args))


@task(aliases=["sign_in"])
@with_session
def login(session, user, password=None):
    print(user, password)
    raise ValueError(password)


@task
def settings():
    token = os.environ["VAULT_TOKEN"]
    fetched = "zqfetched" + "qz"
    login = {"access_token": fetched, "link": f"/login/{fetched}"}
    return {
        "address": f"db {token}",
        "raw": (token.encode(), f"a {token}".encode()),
        "note": "as read",
        **login,
    }


@task
def check_settings():
    run = current_run()
    print(run.upstream["settings"]["access_token"])
    return run.upstream["settings"] == settings()


@on_final_failure
def complain(run, error):
    print(run.kwargs.get("api_key"), run.args)
    raise RuntimeError(run.kwargs.get("api_key"))
