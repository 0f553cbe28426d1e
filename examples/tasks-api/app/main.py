"""The HTTP service. Every replica registers the same schedules when it starts."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated
from uuid import UUID, uuid4

from fastapi import Body, FastAPI, HTTPException

from app import storage
from app.database import Session, create_tables, outbox, sql
from app.storage import BUCKET, s3, upload_key
from app.tasks import write_digest
from jobtick import ScheduleError, Scheduler, call, declared_schedules

jobs = Scheduler()
Text = Annotated[str, Body(embed=True, max_length=500, pattern=r"^[^\x00]+$")]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    with jobs:
        create_tables()
        storage.create_bucket()
        app.state.refused_rules = storage.set_lifecycle_rules()
        for rule, reason in app.state.refused_rules.items():
            logging.warning("The lifecycle rule %s is not in force: %s", rule, reason)

        jobs.sync(declared_schedules(), group="tasks-api", prune=True)
        yield


app = FastAPI(title="tasks-api", lifespan=lifespan)


@app.get("/health")
def health() -> dict[str, object]:
    return {"refused_lifecycle_rules": app.state.refused_rules}


@app.post("/users", status_code=201)
def create_user(name: Text, tz: Text) -> dict[str, object]:
    with Session.begin() as db:
        [(user,)] = sql(db, "insert into users (name, tz) values (%s, %s) returning id", name, tz)
        try:
            # A morning digest is of no use in the afternoon.
            digest = {"cron": "0 9 * * 1-5", "tz": tz, "deadline": "3h"}
            outbox.upsert_schedule(db, f"digest:{user}", task=call(write_digest, user), **digest)
        except ScheduleError as error:
            raise HTTPException(422, error.problem) from None
    return {"id": user}


@app.delete("/users/{user}", status_code=204)
def delete_user(user: int) -> None:
    with Session.begin() as db:
        sql(db, "delete from users where id = %s", user)
        outbox.remove_schedule(db, f"digest:{user}")


@app.post("/users/{user}/tasks", status_code=201)
def create_task(user: int, title: Text) -> dict[str, object]:
    with Session.begin() as db:
        query = "insert into tasks (user_id, title) select id, %s from users where id = %s returning id"
        if (row := sql(db, query, title, user).fetchone()) is None:
            raise HTTPException(404, f"There is no user {user}.")
        sql(db, "insert into notifications (user_id, body) values (%s, %s)", user, f"New task: {title}")
    return {"id": row[0]}


@app.post("/users/{user}/exports", status_code=201)
def export_tasks(user: int) -> dict[str, object]:
    """Nothing tracks an export. It lies under tmp/, which the store expires by itself."""
    with Session.begin() as db:
        titles = [title for (title,) in sql(db, "select title from tasks where user_id = %s", user)]
    where = {"Bucket": BUCKET, "Key": f"tmp/{uuid4()}.txt"}
    s3().put_object(**where, Body="\n".join(titles).encode())
    return {"url": s3().generate_presigned_url("get_object", where)}


@app.post("/uploads", status_code=201)
def upload(content: Annotated[bytes, Body(media_type="application/octet-stream")]) -> dict[str, object]:
    # The row comes first, so that the clean-up knows of every object.
    with Session.begin() as db:
        [(id,)] = sql(db, "insert into uploads default values returning id")
    s3().put_object(Bucket=BUCKET, Key=upload_key(id), Body=content)
    return {"id": id}


@app.put("/tasks/{task}/attachments/{id}", status_code=204)
def attach(task: int, id: UUID) -> None:
    with Session.begin() as db:
        query = (
            "update uploads u set task_id = t.id from tasks t where t.id = %s and u.id = %s and not u.doomed"
        )
        if not sql(db, query, task, id).rowcount:
            raise HTTPException(404, "There is no such task or upload.")
