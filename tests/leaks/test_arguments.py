"""A positional argument is masked by the name of the parameter that it reaches. Every secret is made up."""

import functools

import pytest

from jobtick import call, task
from support.dashboard import dashboard_client

SECRET = "yak-butter-tea"


def passing_first(function):
    return functools.wraps(function)(lambda *args, **kwargs: function("session", *args, **kwargs))


def passing_by_name(function):
    return functools.wraps(function)(lambda *args: function(*args, session="session"))


def keeping_tenant(function):
    return functools.wraps(function)(lambda tenant, *args: function(*args))


def keeping_token(function):
    return functools.wraps(function)(lambda token, *args: function(*args))


def passing_all(function):
    return functools.wraps(function)(lambda *args: function(*args))


class Portal:
    @passing_all
    def login(self, user, password):
        pass


@pytest.mark.parametrize(
    ("function", "args", "shown"),
    [
        (lambda user, password, /, host=None: None, ["dana", SECRET, "db1"], ["dana", "***", "db1"]),
        (lambda user, password=None: None, ["dana"], ["dana"]),
        (lambda user, *passwords: None, ["dana", "first-one", SECRET], ["dana", "***", "***"]),
        (lambda token, *paths: None, [SECRET, "report"], ["***", "report"]),
        (lambda user, pin: None, ["dana", 4821], ["dana", "***"]),
        (lambda user, credentials: None, ["dana", {"a": [SECRET]}], ["dana", {"a": ["***"]}]),
        (passing_all(lambda user, password, host: None), ["dana", SECRET, "db1"], ["dana", "***", "db1"]),
        (passing_first(lambda session, user, password: None), ["dana", SECRET], ["dana", "***"]),
        (passing_first(lambda session, user, password="": None), ["dana", SECRET], ["dana", "***"]),
        (passing_by_name(lambda password, user, session: None), [SECRET, "dana"], ["***", "dana"]),
        (keeping_tenant(lambda password: None), ["shop", SECRET], ["***", "***"]),
        (
            keeping_tenant(lambda user, password, host="": None),
            ["shop", "dana", SECRET],
            ["shop", "***", "***"],
        ),
        (keeping_token(lambda user: None), [SECRET, "dana"], ["***", "dana"]),
        (functools.partial(lambda host, user, password: None, "db1"), ["dana", SECRET], ["dana", "***"]),
        (Portal().login, ["dana", SECRET], ["dana", "***"]),
    ],
)
def test_an_argument_is_masked_if_it_may_reach_a_secret_parameter(jobs, url, request, function, args, shown):
    task(f"leaks.{request.node.callspec.id}")(function)
    run = jobs.enqueue(f"leaks.{request.node.callspec.id}", args=args)
    assert dashboard_client(url).get(f"/api/run?id={run.id}").json["args"] == shown
    assert jobs.get_run(run.id).args == args


def login(user, password):
    pass


def greet(user):
    pass


def test_an_old_password_does_not_outlive_its_definition(jobs, redis):
    for password in (SECRET, "quince-marmalade"):
        jobs.upsert_schedule("portal", every="1d", task=call(login, "dana", password))
    assert jobs.audit("portal")[0].changes == {"args": (["dana", "***"], ["dana", "***"])}
    assert SECRET not in str(redis.hgetall("jobs:audit"))


def test_nothing_is_stored_for_a_task_that_takes_no_secret(jobs, redis):
    jobs.enqueue(call(greet, "dana"))
    assert not redis.exists("jobs:parameters")
    jobs.enqueue(call(login, "dana", SECRET))
    assert redis.exists("jobs:parameters")
