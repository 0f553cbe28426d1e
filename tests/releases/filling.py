"""Has a release's own scripts fill a store, on that release's rig and with its clock.

Only a release imports this, so `jobtick` and `support` are the release's. Each owner has a queue of its own name.
"""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from jobtick import Schedule
from support.rig import Rig, after


class Filler:
    """What both formats can hold."""

    def __init__(self, jobs):
        self.jobs, self.rig = jobs, Rig(jobs)
        self.rig._names = (f"old worker {number}" for number in range(100_000))
        self.notes = {"sent": []}

    def once(self, id, **fields):
        self.jobs.upsert_schedule(id, at=self.rig.now, queue=id, **fields)
        self.rig.tick()

    def enqueue(self, task, *results, **fields):
        run = self.jobs.enqueue(task, queue=task, **{"attempts": 1, **fields})
        for result in results:
            self.work(task, result, output=f"{task} has {result}\n")
        return run

    def work(self, queue, result="succeeded", **details):
        self.rig.sleep("3ms")
        hand = self.rig.take([queue])
        self.rig.sleep("20ms")
        hand.finish(result, **details)

    def every_minute(self, id, results, **fields):
        """`results` has each run's result and details."""
        self.jobs.upsert_schedule(
            id, every="1m", start=self.rig.now + timedelta(minutes=1), queue=id, **fields
        )
        for result, details in results:
            self.rig.set(datetime.fromtimestamp(self.rig.link.client.zscore("jobs:due", id) / 1000, UTC))
            self.rig.tick()
            self.work(id, result, **details)
        self.jobs.pause(id)

    def deliver(self, route, works=True):
        def send(alert):
            if not works:
                raise self.DeliveryError("it answered 503")
            self.notes["sent"].append([route, alert.state, alert.kind, alert.schedule])

        self.delivery(self.Route(route, route, send)).deliver_shared()

    def fill(self, waiters):
        self.waiters = waiters
        self.definitions()
        self.histories()
        self.enqueued_histories()
        self.alerts()
        self.active_runs()
        self.rig.sleep("20s")  # its processes have been stopped
        return {"now": self.rig.now.isoformat(), **self.notes}

    def definitions(self):
        wanted = [
            Schedule("cron", cron="30 5 * * *", tz="Asia/Tashkent", task="app:clean", kwargs={"days": 7}),
            Schedule("calendar", calendar="Tue 01:00", command=["backup", "--all"], env={"LEVEL": "9"}),
            Schedule("paused", every="1h", paused=True, description="Größe"),
        ]
        self.jobs.sync(wanted, group="app")

    def histories(self):
        jobs = self.jobs
        printing = [("succeeded", {"output": f"Größe {number}\n" * (number % 3)}) for number in range(14)]
        self.every_minute("plain", printing)
        self.every_minute("long", printing, keep_succeeded=12)
        self.every_minute("wordy", [*printing[:2], ("succeeded", {"output": "word " * 200}), *printing[:2]])
        self.every_minute("jittered", printing[:3], jitter="30s")
        self.every_minute("changed", printing[:2], args=["old"], jitter="30s")
        jobs.upsert_schedule("changed", every="1m", args=["new"], queue="changed", jitter="5s", paused=True)
        self.every_minute(
            "failing", [("succeeded", {}), *[("failed", {"output": "oh no\n"})] * 2], attempts=1
        )
        self.every_minute(
            "billing", [("failed", {}), ("succeeded", {}), ("failed", {})], attempts=1, missed="all"
        )
        self.once("twice", backoff="1s")
        self.work("twice", "failed", output="first\n")
        self.rig.tick("2s")
        self.work("twice", output="second\n")
        self.once("cancelled")
        jobs.cancel("cancelled")
        self.once("expired", deadline="1s")
        jobs.upsert_schedule("missed", every="1m", start=self.rig.now + timedelta(minutes=1), queue="missed")
        self.rig.tick("3m")
        self.work("missed", "permanent")
        jobs.pause("missed")
        self.once("removed")
        self.work("removed")
        jobs.remove_schedule("removed")
        self.once("namesake")
        self.work("namesake")

    def enqueued_histories(self):
        self.enqueue("namesake", "succeeded")
        for number, result in enumerate(["failed", "succeeded", "failed", "failed"]):
            self.enqueue("mail", result, args=[number])
        for number in range(4):
            self.enqueue("counted", "succeeded", args=[number], keep_succeeded=3)
        self.enqueue("cleared", "succeeded")
        self.jobs.remove_schedule("cleared")
        self.enqueue("called-off")
        self.jobs.cancel("called-off")

    def alerts(self):
        """The route `ops` is up to date but for `unheard`. The route `down` has been refusing."""
        self.deliver("ops")
        self.deliver("down")
        self.enqueue("refused", "failed")
        self.deliver("ops")
        self.deliver("down", works=False)
        self.enqueue("unheard", "failed")

    def active_runs(self):
        jobs, rig = self.jobs, self.rig
        self.once("retrying", backoff="10m")
        self.work("retrying", "failed")
        self.enqueue("backing-off", "failed", attempts=2, backoff="10m")
        jobs.retry(self.enqueue("retried", "failed").id)
        self.once("queued", overlap="queue", deadline="1d")
        for _ in range(2):
            rig.sleep("1ms")
            jobs.trigger("queued")
        self.once("running", lock="db")
        rig.take(["running"])
        self.once("locked-out", lock="db")
        rig.take(["locked-out"])
        for number in range(self.waiters):
            self.enqueue("waiter", args=[number], lock="db")
        while rig.link.client.llen("rq:queue:waiter"):
            rig.take(["waiter"])
        self.once("doomed")
        rig.take(["doomed"])
        jobs.remove_schedule("doomed")
        self.enqueue("dying", attempts=2)
        rig.take(["dying"])
        self.enqueue("ready", args=[7])


class Format1Filler(Filler):
    def __init__(self, jobs):
        from jobtick.alerts.courier import Courier, DeliveryError, Route

        super().__init__(jobs)
        self.Route, self.DeliveryError = Route, DeliveryError
        self.delivery = lambda route: Courier(route, self.rig.link, "old", lambda *_, **fields: None)


class Format2Filler(Filler):
    def __init__(self, jobs):
        from jobtick.monitoring.alerts.delivery import Delivery, DeliveryError, Route, Wishes

        super().__init__(jobs)
        self.Route, self.DeliveryError = Route, DeliveryError
        self.delivery = lambda route: Delivery(
            route, Wishes(), self.rig.link, "old", lambda *_, **fields: None
        )

    def definitions(self):
        super().definitions()
        self.jobs.upsert_schedule("resting", cron="0 9 * * *", tags=["db"], queue="resting")
        self.jobs.pause("resting", until=after("5h"), reason="moving house")
        self.jobs.silence("cron", "2d", reason="known")

    def histories(self):
        super().histories()
        results = [("succeeded", {"value": json.dumps({"rows": number})}) for number in range(4)]
        self.every_minute("aged", results, keep_succeeded=1, keep_for="3d", keep_result=True)
        self.every_minute("idle", [("skipped", {"reason": "nothing to do"})])
        self.every_minute("quiet", [("failed", {})], attempts=1, alert_failures=3)
        self.jobs.upsert_schedule("follower", follows="leader", queue="follower", jitter="1h")
        self.jobs.upsert_schedule("joiner", follows=["leader", "resting"], queue="joiner")
        self.once("leader", keep_result=True)
        self.work("leader", value='"from the leader"')

    def enqueued_histories(self):
        super().enqueued_histories()
        for count in (2, 2, 5, 5, 5):
            self.enqueue("pools", "succeeded", keep_succeeded=count)
        self.enqueue("pools", "succeeded")
        self.enqueue("pools", "succeeded", keep_for="3d")
        self.jobs.dismiss(self.enqueue("dismissed", "failed").id)
        for key in "ab":
            self.enqueue("dropped", "failed", keep_failed=1, key=key)
        self.jobs.cancel(self.jobs.retry(self.enqueue("given-up", "failed", key="k").id).id)
        self.enqueue("keyed", "succeeded", key="kept")
        self.enqueue("keyed", "succeeded", key="outlined", keep_succeeded=0)
        self.enqueue("sum", keep_result=True)
        self.work("sum", value="42")
        self.jobs.silence("sum", "2d")

    def active_runs(self):
        from jobtick.store.attempts import Outcome

        jobs, rig = self.jobs, self.rig
        self.enqueue("delayed", delay="1h", key="later")
        for number in range(3):
            self.enqueue("rated", args=[number], rate="1/h")
        self.work("rated")
        for number in range(3):
            self.enqueue("permits", args=[number], lock="pair", lock_size=2)
        self.enqueue("isolated", attempts=2)
        rig.take(["isolated"]).finish("lost", crowd=1)
        rig.take_many(2, ["isolated"])
        self.enqueue("noticed")
        rig.take(["noticed"]).abandon(Outcome("lost", "The worker process exited with status 3."))
        self.awaited()
        super().active_runs()
        self.enqueue("replaced", key="k", args=["first"])
        rig.take(["replaced"]).print("so far\n", whole=True)
        self.enqueue("replaced", key="k", args=["second"], replace=True)
        for id, fields in {"external": {}, "external-waiter": {"lock": "db"}}.items():
            jobs.upsert_schedule(id, every="1d", start=rig.now, external=True, **fields)
            rig.call(id)
        self.unannounced()

    def unannounced(self):
        """The stream refuses this failure's announcement."""
        redis = self.rig.link.client
        redis.rename("jobs:alerts", "aside")
        redis.set("jobs:alerts", "no stream")
        self.enqueue("unannounced", "failed")
        redis.rename("aside", "jobs:alerts")
        assert redis.llen("jobs:unannounced") == 1

    def awaited(self):
        """All that is left of this run is the copy for its waiters."""
        run = self.enqueue("awaited", keep_succeeded=0, keep_result=True)
        with suppress(TimeoutError):
            self.jobs.wait(run.id, timeout=0.001)
        self.notes["awaited"] = run.id
        self.work("awaited", value='"worth the wait"')
