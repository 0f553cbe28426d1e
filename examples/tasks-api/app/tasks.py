"""The background work. Each task is safe to run twice. Workers load this with `--import app.tasks`."""

from app.database import pool
from app.storage import BUCKET, s3, upload_key
from jobtick import current_run, on_worker_start, task

on_worker_start(pool.open)


@task("orphan-files")
def delete_orphan_files() -> None:
    """Delete uploads that have been attached to nothing for a day: first the object, then the row.

    Stopped at any point, it leaves a doomed row for the next attempt, and never a usable row with no object.
    """
    with pool.connection() as db:
        db.execute(
            "update uploads set doomed = true where task_id is null and created_at < %s - interval '1 day'",
            [current_run().scheduled_for],
        )
        doomed = db.execute("select id from uploads where doomed").fetchall()
    for (id,) in doomed:
        s3().delete_object(Bucket=BUCKET, Key=upload_key(id))
        with pool.connection() as db:
            db.execute("delete from uploads where id = %s", [id])
    print(f"Deleted {len(doomed)} orphans")


@task("stuck-notifications")
def release_stuck_notifications() -> None:
    """A sender that died left these half done. Let another have them."""
    with pool.connection() as db:
        released = db.execute(
            "update notifications set state = 'pending', changed_at = now() "
            "where state = 'sending' and changed_at < now() - interval '5 minutes'"
        )
        print(f"Released {released.rowcount} notifications")


@task("outbox-cleanup")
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
