"""Kubernetes CronJobs, from manifests or from `kubectl get -o yaml`."""

import re
from datetime import timedelta
from typing import Any

from jobtick.errors import ScheduleError, shown, suggestion
from jobtick.importers import lateness
from jobtick.importers.cron.times import within_steps
from jobtick.importers.entry import Draft, Options, Report
from jobtick.importers.kubernetes.env import Catalog
from jobtick.importers.kubernetes.pod import carry_pod
from jobtick.importers.kubernetes.values import count, left_over, switch, table, text
from jobtick.importers.kubernetes.yaml_tree import HELM, Mapping, load_documents
from jobtick.timing.cron.expression import check_cron
from jobtick.timing.durations import format_duration, parse_duration

_OVERLAP = {"Allow": "allow", "Forbid": "skip", "Replace": "replace"}
_HISTORY = {"successfulJobsHistoryLimit": "keep_succeeded", "failedJobsHistoryLimit": "keep_failed"}
_SPEC_KEYS = (
    f"schedule timeZone concurrencyPolicy startingDeadlineSeconds suspend jobTemplate {' '.join(_HISTORY)}"
)
_JOB_KEYS = "template backoffLimit activeDeadlineSeconds"


def load_objects(content: str) -> list[Mapping]:
    """Every object in a file, with those inside lists."""
    objects = []
    pending = load_documents(content)[::-1]
    while pending:
        document = pending.pop()
        if isinstance(document, list):
            pending += reversed(document)
        elif isinstance(document, Mapping):
            objects.append(document)
            pending.append(document.get("items"))
    return objects


def import_cronjobs(
    report: Report, source: str, objects: list[Mapping], catalog: Catalog, options: Options
) -> None:
    """Add an entry for each CronJob. Objects of other kinds are passed over."""
    for cronjob in filter(_is_cronjob, objects):
        draft = Draft(source, cronjob.line, on_a_host=False)
        try:
            _read_cronjob(draft, cronjob, catalog, options)
        except ScheduleError as error:
            report.refuse(source, draft.line, f"{draft.id[:200]}: {error}" if draft.id else error)
        else:
            report.carry(draft, options)
            report.note(
                "A CronJob's pod had 30 s to stop by default, and a command has 10 s. One that needs the cluster's "
                "volumes, network or identity can stay there: put `jobtick exec` before its command."
            )


def _is_cronjob(document: Mapping) -> bool:
    """By its kind, or else its shape: the items of a CronJobList state no kind, and one may be mistyped."""
    spec, kind = document.get("spec"), document.get("kind")
    if isinstance(kind, str) and kind.strip().lower() == "cronjob":
        return True
    return isinstance(spec, dict) and "jobTemplate" in spec and (kind is None or "schedule" in spec)


def _read_cronjob(draft: Draft, cronjob: Mapping, catalog: Catalog, options: Options) -> None:
    metadata, spec = table(cronjob, "metadata"), table(cronjob, "spec")
    name, namespace = text(metadata, "name").strip(), text(metadata, "namespace").strip()
    if "{{" in name + namespace + text(spec, "schedule"):
        raise ScheduleError(HELM)
    if not name:
        raise ScheduleError("The CronJob has no metadata.name. Give it one.")
    draft.id = f"{namespace}/{name}" if namespace else name
    if (kind := text(cronjob, "kind").strip()).lower() not in ("cronjob", ""):
        raise ScheduleError(
            f"It has a schedule and a jobTemplate, but its kind is {shown(kind)}. Write CronJob."
        )

    _carry_timing(draft, spec)
    _carry_policies(draft, spec)
    job = table(table(spec, "jobTemplate"), "spec")
    _carry_limits(draft, job)
    carry_pod(draft, table(job, "template"), metadata, catalog, options.docker)
    singles = " ".join(key for key in ("parallelism", "completions") if job.get(key) == "1")
    if rest := left_over(spec, _SPEC_KEYS) + left_over(job, f"{_JOB_KEYS} {singles}"):
        draft.warn(
            f"Left behind: {', '.join(rest)}.{suggestion(rest[0], f'{_SPEC_KEYS} {_JOB_KEYS}'.split())}"
        )


def _carry_timing(draft: Draft, spec: dict[str, Any]) -> None:
    words = text(spec, "schedule").split()
    if words and (prefix := re.fullmatch(r"(?:CRON_)?TZ=(.+)", words[0])):
        draft.fields["tz"] = prefix[1]
        del words[0]
    if tz := text(spec, "timeZone").strip():
        draft.fields["tz"] = tz
    if words[:1] == ["@every"]:
        draft.fields["every"] = parse_duration(" ".join(words[1:]), "@every")
        draft.warn("@every became every, whose first run is due at once. Set start to put it off.")
    elif len(words) == 5 and len(" ".join(words)) <= 1000:
        draft.fields["cron"] = check_cron(
            " ".join(within_steps(draft, [word.replace("?", "*") for word in words]))
        )
    elif words and words[0].startswith("@"):
        draft.fields["cron"] = check_cron(" ".join(words))
    else:
        raise ScheduleError(
            f'Invalid value for schedule: {shown(" ".join(words))} (use 5 fields: "0 4 * * *")'
        )


def _carry_policies(draft: Draft, spec: dict[str, Any]) -> None:
    policy = text(spec, "concurrencyPolicy").strip() or "Allow"
    if policy.capitalize() not in _OVERLAP:
        raise ScheduleError(
            f"Invalid value for concurrencyPolicy: {shown(policy)} (allowed: Allow, Forbid, Replace)"
        )
    draft.fields["overlap"] = _OVERLAP[policy.capitalize()]
    if draft.fields["overlap"] == "skip":
        draft.warn(
            'Forbid may start a slot late, once the earlier run ends. "skip" drops it; "queue" would not.'
        )
    if (deadline := count(spec, "startingDeadlineSeconds")) is not None:
        draft.fields["deadline"] = timedelta(seconds=max(deadline, 1))
    if draft.fields["overlap"] == "allow" and (gaps := lateness.gaps(draft.fields)):
        most = lateness.just_short_of(min(gaps))
        if draft.fields.get("deadline", timedelta.max) > min(gaps):
            draft.fields["deadline"] = most
            draft.warn(
                f"Kubernetes starts only the latest slot after an outage. A deadline of {format_duration(most)}, "
                "just short of the next slot, does that here."
            )
    draft.fields["paused"] = switch(spec, "suspend")
    for key, field in _HISTORY.items():
        if (kept := count(spec, key)) is not None:
            draft.fields[field] = _at_most(draft, field, kept, 1000)


def _carry_limits(draft: Draft, job: dict[str, Any]) -> None:
    retries = count(job, "backoffLimit")
    draft.fields["attempts"] = _at_most(draft, "attempts", 7 if retries is None else retries + 1, 100)
    if retries != 0:
        draft.fields["backoff_max"] = "6m"
    whole = count(job, "activeDeadlineSeconds")
    each = count(table(table(job, "template"), "spec"), "activeDeadlineSeconds")
    if limits := [limit for limit in (whole, each) if limit]:
        draft.fields["timeout"] = f"{min(limits)}s"
    if whole and retries != 0:
        draft.warn("activeDeadlineSeconds covers all attempts together. timeout applies to each one.")


def _at_most(draft: Draft, field: str, value: int, most: int) -> int:
    if value > most:
        draft.warn(f"{field} would be {value:,}, and is cut to the limit of {most:,}.")
    return min(value, most)
