"""The outbox's table, and a model that only carries the dashboard's permissions."""

from django.db import models
from django.db.models.functions import Now


class _NoRows(models.Manager["Jobs"]):
    """For commands such as `dumpdata`, which read every model."""

    def get_queryset(self) -> "models.QuerySet[Jobs]":
        return super().get_queryset().none()


class Jobs(models.Model):
    """Django keeps permissions by model, so this one has no table and no rows, only `view_jobs` and `change_jobs`."""

    id = models.IntegerField(primary_key=True)
    objects = _NoRows()

    class Meta:
        managed = False
        base_manager_name = "objects"
        default_permissions = ("view", "change")
        verbose_name = verbose_name_plural = "jobs"


class OutboxRow(models.Model):
    id = models.BigAutoField(primary_key=True)
    token = models.CharField(max_length=32, unique=True)
    prefix = models.CharField(max_length=200)
    subject = models.CharField(max_length=32, null=True, db_index=True)
    message = models.TextField()
    error = models.TextField(null=True)
    created = models.DateTimeField(db_default=Now())
    objects: "models.Manager[OutboxRow]" = models.Manager()

    class Meta:
        db_table = "jobtick_outbox"
        default_permissions = ()
