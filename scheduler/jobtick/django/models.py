"""Django keeps permissions by model, so this one has no table and no rows, only `view_jobs` and `change_jobs`."""

from django.db import models


class _NoRows(models.Manager["Jobs"]):
    """For commands such as `dumpdata`, which read every model."""

    def get_queryset(self) -> "models.QuerySet[Jobs]":
        return super().get_queryset().none()


class Jobs(models.Model):
    id = models.IntegerField(primary_key=True)
    objects = _NoRows()

    class Meta:
        managed = False
        base_manager_name = "objects"
        default_permissions = ("view", "change")
        verbose_name = verbose_name_plural = "jobs"
