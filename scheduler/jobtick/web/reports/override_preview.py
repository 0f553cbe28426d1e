"""The report on what an override would do, before it is saved."""

from typing import Any, TypedDict

from jobtick.client.admin import AdminClient, OverrideRequest
from jobtick.model.preview import is_following
from jobtick.reports.json_views import in_words, override_json
from jobtick.web.reports.details import UpcomingSlot, upcoming


class OverridePreview(TypedDict):
    timing: str  # in words
    tz: str
    override: dict[str, Any] | None  # none if the definition says the same
    paused: bool
    following: bool
    upcoming: list[UpcomingSlot]  # they go on beyond its end
    left_out: list[UpcomingSlot]


def override_preview(jobs: AdminClient, request: OverrideRequest) -> OverridePreview:
    schedule, now = jobs.set_override(request, dry_run=True), jobs.server_time()
    return {
        "timing": in_words(schedule),
        "tz": schedule.tz,
        "override": override_json(schedule.override),
        "paused": schedule.paused,
        "following": is_following(schedule),
        "upcoming": upcoming(schedule, now, runs=True),
        "left_out": upcoming(schedule, now, runs=False),
    }
