"""Makes the outbox's table."""

from django.db import migrations, models
from django.db.models.functions import Now


class Migration(migrations.Migration):
    initial = True
    operations = (
        migrations.CreateModel(
            name="Jobs",
            fields=[("id", models.IntegerField(primary_key=True, serialize=False))],
            options={
                "verbose_name": "jobs",
                "verbose_name_plural": "jobs",
                "managed": False,
                "default_permissions": ("view", "change"),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="OutboxRow",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("token", models.CharField(max_length=32, unique=True)),
                ("prefix", models.CharField(max_length=200)),
                ("subject", models.CharField(db_index=True, max_length=32, null=True)),
                ("message", models.TextField()),
                ("error", models.TextField(null=True)),
                ("created", models.DateTimeField(db_default=Now())),
            ],
            options={"db_table": "jobtick_outbox", "default_permissions": ()},
        ),
    )
