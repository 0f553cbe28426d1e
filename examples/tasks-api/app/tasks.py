"""The background work, and when it runs. Each task is safe to run twice."""

from uuid import UUID

from app.database import Session, outbox, sql
from app.storage import BUCKET, s3, upload_key
from jobtick import call, current_run, scheduled, task


@scheduled("orphan-files", cron="30 3 * * *", tz="Asia/Tashkent", timeout="30m")
def delete_orphan_files() -> None:
    """Delete uploads that have been attached to nothing for a day. One that fails holds up no other."""
    with Session.begin() as db:
        sql(
            db,
            "update uploads set doomed = true where task_id is null and created_at < %s - interval '1 day'",
            current_run().scheduled_for,
        )
        doomed = sql(db, "select id from uploads where doomed limit 100000").fetchall()
    deleted = current_run().gather("delete", (call(delete_upload, id) for (id,) in doomed))
    print(f"Deleted {len(deleted)} orphans")


@task(timeout="1m")
def delete_upload(id: UUID) -> None:
    """Stopped at any point, it leaves a doomed row for the next attempt, and never a usable row with no object."""
    s3().delete_object(Bucket=BUCKET, Key=upload_key(id))
    with Session.begin() as db:
        sql(db, "delete from uploads where id = %s", id)


@scheduled("stuck-notifications", every="5m", timeout="1m")
def release_stuck_notifications() -> None:
    """A sender that died left these half done. Let another have them."""
    with Session.begin() as db:
        released = sql(
            db,
            "update notifications set state = 'pending', changed_at = now() "
            "where state = 'sending' and changed_at < now() - interval '5 minutes'",
        )
        print(f"Released {released.rowcount} notifications")


@task("digest")
def write_digest(user: int) -> None:
    """Send one digest for each run, however many attempts the run takes.

    The run id and the outbox's row are written in one transaction. An attempt that dies before the commit leaves
    neither. One that dies after it leaves both, and the next attempt finds the id and stops.
    """
    run = current_run()
    with Session.begin() as db:
        first = sql(
            db,
            "insert into digests (run_id, user_id, slot) select %s, id, %s from users where id = %s "
            "on conflict (run_id) do nothing",
            run.id,
            run.scheduled_for,
            user,
        )
        if not first.rowcount:
            print("Nothing to do: an earlier attempt wrote this digest, or the user is gone")
            return
        titles = sql(db, "select title from tasks where user_id = %s order by id", user).fetchall()
        body = "\n".join(["Your tasks today:", *(f"- {title}" for (title,) in titles)])
        outbox.enqueue(db, call(send_mail, user, body))


@task
def send_mail(user: int, body: str) -> None:
    """A real service would call its mail provider here, with the run id as the idempotency key."""
    print(f"To user {user}:\n{body}")
