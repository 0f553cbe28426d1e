"""What is masked inside other text, and what stays readable. Every secret here is made up."""

import pytest

from jobtick.reports.masked import masked as masked_report
from jobtick.runtime.masking import Masker, known

KEY_LINES = "bWFkZSB1cCBmb3IgYSB0ZXN0IG9ubHk0" * 2 + "\nAb=="
BEGIN, END = "-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----"


def masked(text, env=None):
    """Not with this process's own secrets, since pytest puts each test's parameters in a variable."""
    return Masker(known.in_variables(env or {}), own=False).text(text)


@pytest.mark.parametrize("secret", ["x1y2z3", "hunter2", "swordfish", "p@ss!w0rd#1"])
@pytest.mark.parametrize(
    "form",
    [
        '{"password": "%s", "user": "me"}',
        '{"accessToken":"%s"}',
        r'body="{\"client_secret\": \"%s\", \"n\": 1}"',
        "{'api_key': '%s'}",
        "{'password': b'%s'}",
        "{'password': ['%s']}",
        '{"password"=>"%s"}',
        "password: %s",
        "db:\n  password: %s\n  port: 5432",
        "user: me, token: %s, tries: 3",
        "password = %s",
        "Login(user='me', password='%s')",
        "Login(user=me, password=%s)",
        "os.environ['API_TOKEN'] = '%s'",
        "PGPASSWORD=%s psql",
        "SECRET_KEY_BASE=%s",
        "DB_PASS=%s",
        "user=me pass=%s",
        "Server=db;Pwd=%s;Database=shop",
        "sync --api_key %s --fast",
        "sync --db-password='%s'",
        "Command '['sync', '--token', '%s']' returned non-zero exit status 1.",
        "X-Api-Key: %s",
        "<password>%s</password>",
        "mysqldump -uroot -p%s shop",
        "curl -u me:%s example.com",
        "ALTER USER me PASSWORD '%s';",
        "redis://a:6379,redis://:%s@b:6379",
    ],
)
def test_a_value_after_the_name_of_a_secret_is_masked(form, secret):
    assert masked(form % secret) == form % "***"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (r'{"password": "two \" words", "n": 1}', '{"password": "***", "n": 1}'),
        ('{"password": 123456}', '{"password": ***}'),
        ("{'Authorization': 'Bearer x1y2z3'}", "{'Authorization': '***'}"),
        ("Authorization: Basic bWU6bm9wZQ==", "Authorization: Basic ***"),
        ("invalid token: x1y2z3", "invalid token: ***"),
        ("using password: hunter2", "using password: ***"),
        ("Cookie: sid=x1y2z3; theme=dark", "Cookie: ***"),
        ('{"password": "my dog is big"}', '{"password": "***"}'),
        ('{"password": "),x1y2z3"}', '{"password": "***"}'),
        ("API key: hunter2", "API key: ***"),
        ("postgres://me:12/ab@db/shop", "postgres://me:***@db/shop"),
        ("\x1b[1mpassword\x1b[0m: \x1b[32mx1y\x1b[0m2z3", "password: ***"),
        ("token=" + "x1" * 500 + " sent", "token=*** sent"),
        (f"{BEGIN}\n{KEY_LINES}\n{END}\nnext", f"{BEGIN}\n***\n{END}\nnext"),
        (f"it was\n{KEY_LINES}\n{END}", f"it was\n***\n{END}"),
        (f"{BEGIN}\n{KEY_LINES[:50]}\nwas cut", f"{BEGIN}\n***\nwas cut"),
    ],
)
def test_all_of_a_secret_is_masked_and_no_more(text, shown):
    assert masked(text) == shown


@pytest.mark.parametrize(
    ("prefix", "rest"),
    [
        ("AKIA", "MADEUP0000MADEUP"),
        ("ghp_", "madeup" * 6),
        ("github_pat_", "madeup_" * 6),
        ("xoxb-", "000-000-madeup"),
        ("sk_live_", "madeup" * 4),
        ("eyJ", "madeupmadeup.eyJmadeup.made-up"),
    ],
)
def test_a_well_known_token_needs_no_label(prefix, rest):
    assert masked(f"refused ({prefix}{rest}).") == "refused (***)."


@pytest.mark.parametrize(
    "text",
    [
        "cannot stat '/srv/exports/orders.csv' in production, eu-west-1",
        "pass=12 fail=0",
        "--- PASS: TestLogin2 (0.01s)",
        "prompt_tokens=80 max_tokens=4096 token_count=3 token_type=bearer",
        "s3://bucket/orders-2026-12-25.csv",
        "KeyError: 'token'",
        "invalid password: please try again",
        "Unexpected token: }",
        "SyntaxError: Unexpected token: 'else'",
        "failed to refresh token: timeout",
        "cannot get token: 401 Unauthorized",
        "Access denied for user 'me'@'db' (using password: YES)",
        'password authentication failed for user "me"',
        "the password is incorrect",
        "cat: /run/secrets/token: No such file or directory",
        "{'password': ['This field is required.']}",
        '{"token": null, "key": "orders/2026-12-25.csv", "credentials": {"user": "me"}}',
        "missing fields: ['password', 'email']",
        "usage: sync [--token TOKEN] --password-file pw.txt",
        'key="uploads/2026/a1b2c3d4e5f6"',
        "POST /v1/webhooks/events, then https://example.com/v1/webhooks/events?key=uploads/2026/a1b2c3d4e5f6",
        "GET https://example.com/ping/status",
        "reset password: 42 users",
        "refresh-token: every 5 minutes",
        "https://docs.example.com/d/1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms/edit",
        "sync --token $API_TOKEN --secret=${SECRET} --key /etc/ssl/me.pem",
        "    connect(user=user, password=password)",
        '    token = os.environ["API_TOKEN"]',
        '    password = getpass("Password: ")',
        "PWD=/srv/exports",
        "sort_key=created_at key=0b9e3c1a-7f52-4d11-8a3b-0123456789ab",
        '"reset-password:user42" is overdue',
        "missing bearer token",
        "https://example.com/runs/0b9e3c1a-7f52-4d11-8a3b-0123456789ab/Report-2026-12-25T10.csv?page=2#top",
        "https://example.com/me/app/commit/9fceb02d0ae598e95dc970b74767f19372d61af8",
        "https://example.com/QuarterlySalesReport2026.xlsx",
        "https://example.com:8443/@scope/package",
        "ssh://git@example.com/app.git sqlite:///data/app.db docker://redis:latest http://[::1]:80/ping",
        "\x1b[31mred\x1b[0m (hidden)",
    ],
)
def test_ordinary_text_stays_readable(text):
    env = {"SRC": "/srv/exports", "APP_ENV": "production", "REGION": "eu-west-1", "MAX_TOKENS": "4096"}
    env |= {"USE_AUTH": "true", "TOKEN_FILE": "/run/secrets/token", "SORT_KEY": "created_at"}
    env |= {"GIT_SHA": "9fceb02d0ae598e95dc970b74767f19372d61af8", "DB": "postgres://me:x1y2z3@db/orders"}
    assert masked(text, env) == text


@pytest.mark.parametrize(
    ("name", "value", "printed"),
    [
        ("API_TOKEN", "x1y2z3", "x1y2z3"),
        ("API_TOKEN", "x1y2z3", "\x1b[01;31m\x1b[Kx1y\x1b[m\x1b[K2z3"),
        ("TOKEN_FOR_BILLING", "swordfish", "swordfish"),
        ("STRIPE_KEY", "swordfish", "swordfish"),
        ("BILLING", "aB1cD2eF3gH4iJ5kL6", "aB1cD2eF3gH4iJ5kL6"),
        ("AWS_SECRET_ACCESS_KEY", "/aB1cD2/eF3gH4iJ5kL6", "/aB1cD2/eF3gH4iJ5kL6"),
        ("DB_PASS", 'x1"y2 z3', r"x1\"y2 z3"),
        ("DB_PASS", "x1/y2 z3", "x1%2Fy2%20z3"),
        ("SIGNING_KEY", "first-made-up\nsecond-made-up", "second-made-up"),
        ("DATABASE_URL", "postgres://user:pwd@host/db", "pwd"),
        ("JOBS_NOTIFY", "https://ops.example.com/a/made-up-path https://example.com/b", "a/made-up-path"),
        ("DATABASE_URL", "postgres://user:x1%40y2@host/db", "x1%40y2"),
        ("DATABASE_URL", "postgres://user:x1%40y2@host/db", "x1@y2"),
        ("DATABASE", "host=db password=swordfish", "swordfish"),
        ("CONFIG", '{"token": "swordfish"}', "swordfish"),
    ],
)
def test_a_secret_of_env_is_masked_with_no_label(name, value, printed):
    assert masked(f"host refused {printed} today", {name: value}) == "host refused *** today"


def test_a_short_secret_is_masked_only_as_a_word():
    assert masked("4321 in row 143210", {"CARD_PIN": "4321"}) == "*** in row 143210"


def test_secrets_that_overlap_are_both_masked():
    assert masked("a made-up-to-date b", {"A_TOKEN": "made-up", "B_TOKEN": "up-to-date"}) == "a *** b"


def test_an_argument_is_masked_by_its_name_only_if_that_means_a_secret():
    plain = {"key": "uploads/2026/a1b2c3d4e5f6", "token_type": "bearer", "max_tokens": 80, "pass": 12}
    plain |= {"s3_key": "a1b2c3d4e5f6", "password_file": "pw", "next_token": "x1y2z3", "use_auth": "yes"}
    secret = {"password": 1234, "apiKey": "x", "stripe_key": "y", "webhook_url": "https://example.com/a"}
    assert Masker().value([plain, secret]) == [plain, dict.fromkeys(secret, "***")]


def test_all_that_stands_under_the_name_of_a_secret_is_masked():
    arguments = {"credentials": {"login": ["first-made-up", {"of": "second-made-up"}]}}
    assert Masker().value(arguments) == {"credentials": {"login": ["***", {"of": "***"}]}}
    assert set(known.in_data(arguments)) == {"first-made-up", "second-made-up"}


def test_a_field_that_nobody_has_listed_is_masked_and_an_id_is_not():
    report = {"id": "postgres-dump", "env": {"PGPASSWORD": "postgres"}, "new": [{"deep": "bad: postgres"}]}
    shown = {"id": "postgres-dump", "env": {"PGPASSWORD": "***"}, "new": [{"deep": "bad: ***"}]}
    assert masked_report(report) == shown
