"""The background work, and when it runs. Each task is safe to run twice."""

from uuid import UUID

from app.database import pool
from app.storage import BUCKET, s3, upload_key
from jobtick import Schedule, call, current_run, on_worker_start, scheduled, task

on_worker_start(pool.open)


@scheduled("orphan-files", cron="30 3 * * *", tz="Asia/Tashkent", timeout="30m")
def delete_orphan_files() -> None:
    """Delete uploads that have been attached to nothing for a day. One that fails holds up no other."""
    with pool.connection() as db:
        db.execute(
            "update uploads set doomed = true where task_id is null and created_at < %s - interval '1 day'",
            [current_run().scheduled_for],
        )
        doomed = db.execute("select id from uploads where doomed limit 100000").fetchall()
    deleted = current_run().gather("delete", (call(delete_upload, id) for (id,) in doomed))
    print(f"Deleted {len(deleted)} orphans")


@task(timeout="1m")
def delete_upload(id: UUID) -> None:
    """Stopped at any point, it leaves a doomed row for the next attempt, and never a usable row with no object."""
    s3().delete_object(Bucket=BUCKET, Key=upload_key(id))
    with pool.connection() as db:
        db.execute("delete from uploads where id = %s", [id])


@scheduled("stuck-notifications", every="5m", timeout="1m")
def release_stuck_notifications() -> None:
    """A sender that died left these half done. Let another have them."""
    with pool.connection() as db:
        released = db.execute(
            "update notifications set state = 'pending', changed_at = now() "
            "where state = 'sending' and changed_at < now() - interval '5 minutes'"
        )
        print(f"Released {released.rowcount} notifications")


@scheduled("outbox-cleanup", cron="@hourly", jitter="5m", timeout="10m")
def clean_outbox() -> None:
    with pool.connection() as db:
        deleted = db.execute("delete from outbox where sent_at < now() - interval '7 days'")
        print(f"Deleted {deleted.rowcount} sent messages")


@task("digest")
def write_digest(user: int) -> None:
    """Put one digest in the outbox for each run, however many attempts the run takes.

    The run id and the message are written in one transaction. An attempt that dies before the commit leaves
    neither. One that dies after it leaves both, and the next attempt finds the id and stops.
    """
    run = current_run()
    with pool.connection() as db:
        first = db.execute(
            "insert into digests (run_id, user_id, slot) select %s, id, %s from users where id = %s "
            "on conflict (run_id) do nothing",
            [run.id, run.scheduled_for, user],
        )
        if not first.rowcount:
            print("Nothing to do: an earlier attempt wrote this digest, or the user is gone")
            return
        titles = db.execute("select title from tasks where user_id = %s order by id", [user]).fetchall()
        body = "\n".join(["Your tasks today:", *(f"- {title}" for (title,) in titles)])
        db.execute("insert into outbox (user_id, body) values (%s, %s)", [user, body])


def digest_for(user: int, tz: str) -> Schedule:
    # A morning digest is of no use in the afternoon.
    return Schedule(f"digest:{user}", cron="0 9 * * 1-5", tz=tz, task=call(write_digest, user), deadline="3h")
