"""A project's own tests, under Django's runner."""

import os
from io import StringIO

from asgiref.sync import sync_to_async
from billing import tasks as billing
from django.contrib.auth.models import Permission, User
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.test import (
    Client,
    SimpleTestCase,
    TestCase,
    TransactionTestCase,
    modify_settings,
    override_settings,
)
from django.urls import include, path, reverse

from jobtick import (
    PermanentError,
    ScheduleError,
    Scheduler,
    UnavailableError,
    call,
    declared_schedules,
    upsert_schedule,
)
from jobtick.django import enqueue_on_commit, remove_on_commit, upsert_on_commit
from jobtick.testing import drain, private_scheduler, run_task, run_until, set_time
from shop import tasks
from shop.models import Note, notes

urlpatterns = [path("", include("jobtick.django.urls"))]


class WithScheduler:
    def setUp(self):
        self.scheduler = self.enterContext(private_scheduler())


class Tasks(WithScheduler, TestCase):
    def test_steps_and_children_work_inside_the_tests_transaction(self):
        self.assertEqual(run_task(tasks.write_all, args=[["a", "b"]], interrupt=True), 3)
        run = self.scheduler.enqueue(call(tasks.write_all, ["c"]))
        drain(self.scheduler)
        self.assertEqual(self.scheduler.get_run(run.id).result, 5)

    def test_a_checkpoint_inside_the_tasks_own_transaction_is_refused(self):
        with self.assertRaisesRegex(PermanentError, "checkpoint is inside a transaction"):
            run_task(tasks.checkpoint_too_soon)

    def test_each_kind_of_task_works_inside_the_tests_transaction(self):
        Note.objects.create(text="first")
        self.assertEqual(run_task(tasks.write, args=["a"]), 2)
        self.assertEqual(run_task("awrite", args=["b"]), 3)
        self.assertEqual(run_task(tasks.write_on_own_loop, args=["c"]), 4)
        self.assertEqual(notes(), ["a", "b", "c", "first"])
        self.assertFalse(connection.allow_thread_sharing)

    def test_drained_tasks_and_failure_hooks_do_too(self):
        for each in (call(tasks.write, "a"), call(tasks.awrite, "b"), tasks.fail):
            tasks.jobs.enqueue(each)
        self.assertEqual([run.state for run in drain(self.scheduler)], ["succeeded", "succeeded", "failed"])
        self.assertEqual(notes(), ["a", "b", "fail failed"])

    async def test_an_async_test_can_drain(self):
        await Note.objects.acreate(text="first")
        self.scheduler.enqueue(call(tasks.awrite, "b"))
        [run] = await sync_to_async(drain)(self.scheduler)
        self.assertEqual(run.result, 2)

    def test_queries_can_be_counted(self):
        with self.assertNumQueries(4):
            run_task(tasks.write, args=["a"])
            run_task(tasks.awrite, args=["b"])

    def test_a_declared_schedule_runs(self):
        set_time(self.scheduler, "2027-01-04T08:00Z")
        self.scheduler.sync(declared_schedules())
        runs = run_until(self.scheduler, "2027-01-05T07:00Z")
        self.assertEqual([(run.task, run.state) for run in runs], [("shop-report", "succeeded")] * 2)

    def test_functions_of_one_name_are_told_apart(self):
        for each in (tasks.cleanup, billing.cleanup, "cleanup"):
            self.scheduler.enqueue(each, attempts=1)
        ran = {run.task: run.state for run in drain(self.scheduler)}
        self.assertEqual(
            ran, {"shop.cleanup": "succeeded", "billing.cleanup": "succeeded", "cleanup": "failed"}
        )

    def test_a_function_with_no_namesake_answers_to_both_names(self):
        self.assertEqual(self.scheduler.enqueue(call(tasks.write, "a")).task, "write")
        self.assertEqual(run_task("shop.write", args=["a"]), 1)

    def test_callbacks_on_commit_can_be_captured(self):
        with self.captureOnCommitCallbacks(execute=True):
            enqueue_on_commit(call(tasks.write, "a"))
            self.assertEqual(self.scheduler.runs(), [])
        self.assertEqual(len(self.scheduler.runs()), 1)
        self.assertEqual([run.result for run in drain(self.scheduler)], [1])

    def test_drain_delivers_the_outbox_with_no_extra_step(self):
        with transaction.atomic():
            enqueue_on_commit(call(tasks.write, "a"))
            upsert_on_commit("digest:7", cron="@yearly", task=call(tasks.write, "b"))
            upsert_on_commit("digest:8", cron="@yearly", task=call(tasks.write, "c"))
            remove_on_commit("digest:8")
        self.assertEqual([run.result for run in drain(self.scheduler)], [1])
        self.assertEqual([each.id for each in self.scheduler.get_schedules()], ["digest:7"])

    def test_call_command_prints_to_its_stream_and_raises_on_failure(self):
        call_command("jobtick", "sync", stdout=StringIO())
        call_command("jobtick", "export", "--group", "site", stdout=(out := StringIO()))
        self.assertIn("shop-report", out.getvalue())
        with self.assertRaises(CommandError) as caught:
            call_command("jobtick", "upsert", "x", "--cron", "never", stderr=(err := StringIO()))
        self.assertEqual(caught.exception.returncode, 2)
        self.assertIn("never", err.getvalue())


class Commits(WithScheduler, TransactionTestCase):
    databases = ("default", "other")

    def ran(self):
        return [run.args for run in drain(self.scheduler)]

    def test_a_rollback_drops_it_and_a_commit_enqueues_it(self):
        with self.assertRaises(ZeroDivisionError), transaction.atomic():
            enqueue_on_commit(call(tasks.write, "rolled back"))
            raise ZeroDivisionError
        with transaction.atomic():
            enqueue_on_commit(call(tasks.write, "committed"))
            with self.assertRaises(ZeroDivisionError), transaction.atomic():
                enqueue_on_commit(call(tasks.write, "in a savepoint"))
                raise ZeroDivisionError
            self.assertEqual(self.ran(), [])
        self.assertEqual(self.ran(), [["committed"]])

    def test_using_names_the_database_to_wait_for(self):
        with transaction.atomic(using="other"):
            enqueue_on_commit("write", args=["waits"], using="other")
            enqueue_on_commit("write", args=["at once"])
            self.assertEqual(self.ran(), [["at once"]])
        self.assertEqual(self.ran(), [["waits"]])

    def test_a_bad_argument_raises_at_the_call_and_rolls_back(self):
        for fields in ({"args": [object()]}, {"delay": "soon"}, {"atempts": 2}):
            with self.assertRaises(ScheduleError), transaction.atomic():
                Note.objects.create(text="a")
                enqueue_on_commit("write", **fields)
        self.assertEqual(notes(), [])
        with self.assertRaisesMessage(ScheduleError, "transaction.on_commit(partial("):
            enqueue_on_commit(billing.echo)

    def test_the_arguments_are_those_at_the_call(self):
        words = ["early"]
        with transaction.atomic():
            enqueue_on_commit("write", args=[words])
            words.append("late")
        self.assertEqual(self.ran(), [[["early"]]])


class WithNoSchedulerOfItsOwn(SimpleTestCase):
    """Whoever runs these checks that the server in the settings has heard nothing."""

    def test_clients_share_a_private_server(self):
        for _ in range(2):
            runs = [tasks.jobs.enqueue("write"), billing.echo.enqueue()]
            upsert_schedule("stray", every="1h")
            self.assertTrue(all(Scheduler().get_run(run.id) for run in runs))
            self.assertIsNotNone(tasks.jobs.get_schedule("stray"))
            with private_scheduler():
                self.assertIsNone(tasks.jobs.get_schedule("stray"))

    def test_a_test_may_choose_a_server_itself(self):
        with private_scheduler():
            url = os.environ["JOBS_REDIS_URL"]
        with override_settings(JOBTICK={"URL": url}), self.assertRaises(UnavailableError):
            Scheduler().enqueue("write")

    def test_a_task_with_no_queries_needs_no_database(self):
        self.assertIsNone(run_task(tasks.cleanup))


class Dashboard(WithScheduler, TestCase):
    def setUp(self):
        super().setUp()
        self.scheduler.upsert_schedule("backup", cron="@daily")
        self.staff = User.objects.create_user("Zoë", is_staff=True)
        self.view, self.change = (
            Permission.objects.get(content_type__app_label="jobtick", codename=name)
            for name in ("view_jobs", "change_jobs")
        )
        self.staff.user_permissions.add(self.view, self.change)
        self.client = Client(enforce_csrf_checks=True)

    def assert_shut_out(self):
        for page in ("", "api/schedules", "metrics", "healthz"):
            self.assertEqual(self.client.get(f"/ops/jobs/{page}").url, f"/admin/login/?next=/ops/jobs/{page}")
        self.assertEqual(self.client.post("/ops/jobs/api/pause?id=backup").status_code, 302)
        self.assertFalse(self.scheduler.get_schedule("backup").paused)

    def test_staff_with_no_permission_can_neither_read_nor_act(self):
        self.client.force_login(User.objects.create_user("clerk", is_staff=True))
        for page in ("", "api/schedules", "metrics"):
            self.assertEqual(self.client.get(f"/ops/jobs/{page}").status_code, 403)
        self.assertEqual(self.client.post("/ops/jobs/api/trigger?id=backup").status_code, 403)
        self.assertEqual(self.scheduler.runs("backup"), [])

    def test_the_permission_to_view_is_not_one_to_act(self):
        self.staff.user_permissions.remove(self.change)
        self.client.force_login(self.staff)
        self.assertNotContains(self.client.get("/ops/jobs/schedule?id=backup"), 'method="post"')
        self.assertEqual(self.client.post("/ops/jobs/api/pause?id=backup").status_code, 403)
        self.assertFalse(self.scheduler.get_schedule("backup").paused)

    def test_one_who_may_only_view_is_offered_no_action_and_cannot_override(self):
        self.scheduler.upsert_schedule("backup", cron="@daily", tags=["db"])
        self.scheduler.override("backup", attempts=2)
        self.scheduler.pause(queue="jobs", until="1h")
        self.staff.user_permissions.remove(self.change)
        self.client.force_login(self.staff)
        for page in ("", "?tag=db", "schedule?id=backup", "line?queue=jobs", "workers"):
            for sign in ('method="post"', "override?id="):
                self.assertNotContains(self.client.get(f"/ops/jobs/{page}"), sign)
        self.assertEqual(self.client.get("/ops/jobs/override?id=backup").status_code, 403)
        for action in (
            "override?id=backup&attempts=3",
            "api/override?id=backup&attempts=3",
            "clear_override?id=backup",
        ):
            self.assertEqual(self.client.post(f"/ops/jobs/{action}").status_code, 403)
        self.assertEqual(self.scheduler.get_schedule("backup").attempts, 2)

    def test_the_audit_names_whoever_made_an_override(self):
        self.client.force_login(self.staff)
        self.assertEqual(
            self.client.post("/ops/jobs/api/override?id=backup", {"cron": "0 5 * * *"}).status_code, 200
        )
        entry = self.scheduler.audit("backup")[0]
        self.assertEqual((entry.actor, entry.action), ("Zoë", "overridden"))
        self.assertEqual(self.scheduler.get_schedule("backup").override.actor, "Zoë")

    def test_the_permissions_need_no_table_and_no_migration(self):
        for options in ([], ["--all"]):
            call_command("dumpdata", "jobtick", *options, stdout=(dumped := StringIO()))
            self.assertEqual(dumped.getvalue().strip(), "[]")
        call_command("makemigrations", "--check", "--dry-run", stdout=StringIO())

    def test_only_active_users_get_in(self):
        self.assert_shut_out()
        self.client.force_login(self.staff)
        self.assertContains(self.client.get(reverse("jobtick:dashboard")), "backup")
        User.objects.update(is_active=False)
        self.assert_shut_out()

    @modify_settings(MIDDLEWARE={"append": "django.contrib.auth.middleware.LoginRequiredMiddleware"})
    def test_it_is_the_staff_login_even_where_all_pages_need_another(self):
        self.assert_shut_out()

    @override_settings(ROOT_URLCONF=__name__, LOGIN_URL="/enter/")
    def test_at_the_root_of_a_site_with_no_admin(self):
        self.assertEqual(self.client.get("/forecast").url, "/enter/?next=/forecast")
        self.client.force_login(self.staff)
        self.assertContains(self.client.get("/schedule?id=backup"), "backup")

    def test_an_action_from_another_site_is_refused(self):
        self.client.force_login(self.staff)
        for headers in (
            {"Origin": "https://other.example"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            response = self.client.post("/ops/jobs/pause?id=backup", headers=headers)
            self.assertEqual(response.status_code, 403)
        self.assertFalse(self.scheduler.get_schedule("backup").paused)

    def test_the_audit_names_the_user(self):
        self.client.force_login(self.staff)
        response = self.client.post(
            "/ops/jobs/api/pause",
            {"id": "backup", "reason": "déjà vu"},
            "application/json",
            REMOTE_USER="other",
        )
        self.assertTrue(response.json()["paused"])
        entry = self.scheduler.audit("backup")[0]
        self.assertEqual((entry.actor, entry.reason), ("Zoë", "déjà vu"))

    def test_its_own_headers_and_errors_come_through(self):
        self.client.force_login(self.staff)
        self.assertIn("frame-ancestors 'none'", self.client.get("/ops/jobs/")["Content-Security-Policy"])
        self.assertContains(
            self.client.get("/ops/jobs/nöthing"), "Nothing is at this address", status_code=404
        )
        self.assertEqual(self.client.get("/ops/jobs").url, "/ops/jobs/")
