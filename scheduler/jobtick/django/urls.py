"""The dashboard and its JSON API: `path("jobs/", include("jobtick.django.urls"))`."""

from functools import lru_cache
from io import BytesIO
from typing import Any
from wsgiref.types import WSGIApplication

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.urls import NoReverseMatch, path, reverse
from django.views.decorators.csrf import csrf_exempt

from jobtick.client.admin import AdminClient
from jobtick.django.client import client
from jobtick.web.extra import require_web_extra


@login_not_required  # it has a stricter test of its own
@csrf_exempt  # the dashboard refuses actions from other sites by their headers, and its forms have no token
def _dashboard(request: HttpRequest, page: str = "", **captured: object) -> HttpResponse:
    user: Any = request.user
    if not user.is_authenticated:
        return _to_login(request)
    if not user.has_perm("jobtick.view_jobs"):
        raise PermissionDenied("The dashboard takes the permission jobtick.view_jobs.")
    app = _app(client(), read_only=not user.has_perm("jobtick.change_jobs"))

    from werkzeug.test import run_wsgi_app

    body, status, headers = run_wsgi_app(app, _environ(request, page), buffered=True)
    return HttpResponse(b"".join(body), status=int(status[:3]), headers=dict(headers))


def _to_login(request: HttpRequest) -> HttpResponse:
    from django.contrib.auth.views import redirect_to_login

    try:
        login = reverse("admin:login")
    except NoReverseMatch:
        login = settings.LOGIN_URL
    return redirect_to_login(request.get_full_path(), login)


@lru_cache(maxsize=4)
def _app(jobs: AdminClient, read_only: bool) -> WSGIApplication:
    require_web_extra()

    from jobtick.web.access import Gate
    from jobtick.web.app import assemble

    return assemble(jobs, Gate("", lambda environ: True), read_only)


def _environ(request: HttpRequest, page: str) -> dict[str, Any]:
    """Under ASGI too, `META` has the headers and the query in WSGI's form."""
    return {
        **request.META,
        "SCRIPT_NAME": "",  # all its links are relative
        "PATH_INFO": f"/{page}".encode(errors="replace").decode("latin-1"),
        "REMOTE_USER": request.user.get_username(),
        "CONTENT_LENGTH": str(len(request.body)),
        "HTTP_TRANSFER_ENCODING": "",
        "wsgi.input": BytesIO(request.body),
        "wsgi.url_scheme": request.scheme,
    }


app_name = "jobtick"
urlpatterns = [path("", _dashboard, name="dashboard"), path("<path:page>", _dashboard)]
