"""What Django's documentation of django.tasks promises, section by section, and then what the backend adds."""

from datetime import UTC, datetime, timedelta
from functools import partial

from asgiref.sync import sync_to_async
from django.core import mail
from django.db import transaction
from django.test import TestCase, override_settings
from django.utils import timezone
from mysite.api import InvalidTask, exceptions, signals, tasks
from shop.models import Note

from billing import tasks as billing
from jobtick import JobtickError, PermanentError, ScheduleError, declared_schedules
from jobtick.django import TaskBackend
from jobtick.testing import drain, private_scheduler, run_task, run_until, set_time

Status = tasks.TaskResultStatus


def stubborn():
    raise OSError("still down")


stubborn = tasks.task(attempts=2, backoff="1s")(stubborn)


class Case(TestCase):
    def setUp(self):
        self.scheduler = self.enterContext(private_scheduler())

    def finished(self, result):
        drain(self.scheduler)
        result.refresh()
        return result

    def wait(self, **span):
        return run_until(self.scheduler, datetime.now(UTC) + timedelta(**span))

    def listen(self):
        heard = []

        def receive(signal, sender, task_result, **kwargs):
            self.assertIs(sender, TaskBackend)
            heard.append((names[signal], task_result.status, task_result.attempts))

        names = {getattr(signals, f"task_{name}"): name for name in ("enqueued", "started", "finished")}
        for signal in names:
            signal.connect(receive)
            self.addCleanup(signal.disconnect, receive)
        return heard


class Defining(Case):
    def test_backends_are_retrieved_and_say_what_they_support(self):
        backend = tasks.default_task_backend
        self.assertTrue(
            backend.supports_defer and backend.supports_async_task and backend.supports_get_result
        )
        self.assertTrue(backend.supports_priority)
        self.assertIsInstance(tasks.task_backends["patient"], TaskBackend)

    def test_an_invalid_task_is_refused(self):
        for change in ({"priority": 1000}, {"queue_name": "unlisted"}, {"run_after": datetime.now()}):  # noqa: DTZ005
            with self.assertRaises(InvalidTask):
                billing.echo.using(**change)
        with self.assertRaises(InvalidTask):
            tasks.task(lambda: None)
        with self.assertRaisesMessage(InvalidTask, "attempts"):
            tasks.task(attempts=0)(stubborn.func)

    def test_using_gives_a_changed_task_whose_result_says_so(self):
        for changed in (billing.echo.using(queue_name="emails"), billing.echo.using(backend="patient")):
            result = self.finished(changed.enqueue(1))
            self.assertEqual(result.return_value, {"args": [1], "kwargs": {}})
            again = tasks.default_task_backend.get_result(result.id)
            self.assertEqual((again.task, again.backend, again.kwargs), (changed, changed.backend, {}))
        self.assertEqual(billing.echo.queue_name, "default")

    def test_the_context_has_the_result_and_the_attempt(self):
        result = self.finished(billing.own_id.enqueue())
        self.assertEqual(result.return_value, [result.id, 1])


class Enqueueing(Case):
    def test_a_task_runs_later_with_its_arguments(self):
        given = {"emails": ["user@example.com"], "subject": "You have a message", "message": "Hello"}
        before = timezone.now() - timedelta(seconds=1)
        result = billing.email_users.enqueue(**given)
        self.assertEqual((result.status, result.kwargs, result.attempts), (Status.READY, given, 0))
        self.assertEqual((result.started_at, result.finished_at, mail.outbox), (None, None, []))
        self.assertLess(len(result.id), 64)

        self.assertEqual(self.finished(result).return_value, 1)
        self.assertEqual(mail.outbox[0].subject, "You have a message")
        times = [before, result.enqueued_at, result.started_at, result.last_attempted_at, result.finished_at]
        self.assertEqual(times, sorted(times))
        self.assertEqual((result.is_finished, len(result.worker_ids), result.errors), (True, 1, []))

    async def test_all_has_an_async_form(self):
        await Note.objects.acreate(text="a")
        result = await billing.count_notes.aenqueue()
        await sync_to_async(drain)(self.scheduler)
        await result.arefresh()
        self.assertEqual(result.return_value, 1)
        self.assertEqual((await billing.count_notes.aget_result(result.id)).return_value, 1)
        self.assertEqual((await tasks.default_task_backend.aget_result(result.id)).status, Status.SUCCESSFUL)

    def test_arguments_must_be_json(self):
        with self.assertRaises(TypeError):
            billing.echo.enqueue(timezone.now())
        self.assertEqual(drain(self.scheduler), [])

    def test_an_async_task_runs_under_a_plain_decorator(self):
        Note.objects.create(text="a")
        self.assertEqual(self.finished(billing.count_notes_plus.enqueue(2)).return_value, 3)

    def test_a_dict_keeps_its_number_keys(self):
        result = self.finished(billing.echo.enqueue({2: "b", 1: "a"}))
        self.assertEqual(list(result.return_value["args"][0].items()), [(2, "b"), (1, "a")])

    def test_a_tuple_arrives_as_a_list(self):
        result = self.finished(billing.double_dictionary.enqueue((1, 2, 3)))
        self.assertEqual(result.status, Status.FAILED)
        self.assertIn("unhashable type: 'list'", result.errors[0].traceback)

    def test_keywords_that_jobtick_also_uses_reach_the_task(self):
        given = {"task": 1, "queue": 2, "at": 3, "args": 4}
        self.assertEqual(self.finished(billing.echo.enqueue(**given)).return_value["kwargs"], given)

    def test_run_after_is_the_earliest_start(self):
        later = timezone.now() + timedelta(hours=1)
        result = billing.echo.using(run_after=later).enqueue()
        self.assertEqual(self.wait(minutes=59), [])
        again = billing.echo.get_result(result.id)
        self.assertEqual((again.status, again.task.run_after), (Status.READY, later))
        self.assertLessEqual(again.enqueued_at, timezone.now())
        self.wait(minutes=61)
        self.assertEqual(self.finished(result).status, Status.SUCCESSFUL)
        self.assertGreaterEqual(result.started_at, later)

    @override_settings(USE_TZ=False)
    def test_without_time_zones_times_are_local(self):
        result = billing.echo.using(run_after=datetime.fromisoformat("2099-01-01T05:00")).enqueue()
        self.assertEqual(self.scheduler.get_run(result.id).scheduled_for, datetime(2099, 1, 1, tzinfo=UTC))
        self.assertLess(abs(billing.echo.enqueue().enqueued_at - timezone.now()), timedelta(minutes=1))

    def test_on_commit_waits_for_the_transaction(self):
        with self.captureOnCommitCallbacks(execute=True), transaction.atomic():
            transaction.on_commit(partial(billing.echo.enqueue, thing_num=1))
            self.assertEqual(drain(self.scheduler), [])
        self.assertEqual([run.kwargs for run in drain(self.scheduler)], [{"thing_num": 1}])


class Results(Case):
    def test_a_result_stays_as_it_is_until_it_is_refreshed(self):
        result = billing.evaluate.enqueue("value = 42")
        drain(self.scheduler)
        with self.assertRaisesMessage(ValueError, "Task has not finished yet"):
            _ = result.return_value
        self.assertEqual(billing.evaluate.get_result(result.id).return_value, 42)
        self.assertEqual(self.finished(result).return_value, 42)

    def test_an_unknown_id_or_another_tasks(self):
        others = [self.scheduler.enqueue(name).id for name in ("write", "math:hypot", "gone.away:task")]
        for id in ("123", "", "x" * 5000, None, *others):
            with self.assertRaises(exceptions.TaskResultDoesNotExist):
                tasks.default_task_backend.get_result(id)
        with self.assertRaises(exceptions.TaskResultMismatch):
            billing.evaluate.get_result(billing.echo.enqueue().id)

    def test_an_error_has_its_class_and_its_traceback(self):
        cases = {
            "raise ValueError('a: b')": ValueError,
            "raise KeyError": KeyError,
            "raise CardError('declined')": billing.CardError,
            "raise jobtick.PermanentError('never')": PermanentError,
            "1 +": SyntaxError,
        }
        for code, kind in cases.items():
            result = self.finished(billing.evaluate.enqueue(code))
            [error] = result.errors
            self.assertEqual((result.status, error.exception_class), (Status.FAILED, kind))
            self.assertIn("in evaluate", error.traceback)
            with self.assertRaisesMessage(ValueError, "Task failed"):
                _ = result.return_value

    def test_a_return_value_that_is_not_json_fails_it_with_no_retry(self):
        result = self.finished(billing.evaluate.using(backend="patient").enqueue("value = object()"))
        self.assertEqual(result.status, Status.FAILED)
        self.assertTrue(issubclass(result.errors[0].exception_class, TypeError))

    def test_a_return_value_too_large_to_keep_is_not_passed_off_as_none(self):
        result = self.finished(billing.evaluate.enqueue("value = 'x' * 70_000"))
        self.assertEqual(result.status, Status.SUCCESSFUL)
        with self.assertRaisesMessage(ValueError, "more than 64 KiB"):
            _ = result.return_value

    def test_a_cancelled_run_has_failed_and_a_skipped_one_has_not(self):
        cancelled = billing.echo.enqueue()
        self.scheduler.cancel(cancelled.id)
        self.assertEqual(self.finished(cancelled).status, Status.FAILED)
        self.assertIs(cancelled.errors[0].exception_class, JobtickError)
        self.assertIsNone(self.finished(billing.evaluate.enqueue("raise jobtick.Skip('paid')")).return_value)


class Signals(Case):
    def test_a_success(self):
        for task in (billing.echo, billing.count_notes):
            heard = self.listen()
            self.finished(task.enqueue())
            self.assertEqual(
                heard, [("enqueued", "READY", 0), ("started", "RUNNING", 1), ("finished", "SUCCESSFUL", 1)]
            )

    def test_a_failure_is_finished_once_and_logged_with_its_exception(self):
        heard = self.listen()
        with self.assertLogs(tasks.__name__, "ERROR") as logs:
            stubborn.enqueue()
            self.wait(minutes=1)
        self.assertEqual(
            heard[1:], [("started", "RUNNING", 1), ("started", "RUNNING", 2), ("finished", "FAILED", 2)]
        )
        self.assertEqual([record.exc_info[0] for record in logs.records], [OSError])

    def test_a_broken_receiver_does_not_fail_the_task(self):
        def broken(**kwargs):
            raise RuntimeError

        signals.task_finished.connect(broken)
        self.addCleanup(signals.task_finished.disconnect, broken)
        with self.assertLogs("django.dispatch", "ERROR"):
            self.assertEqual(self.finished(billing.echo.enqueue()).status, Status.SUCCESSFUL)


class Additions(Case):
    def test_options_give_retries(self):
        result = self.finished(billing.third_time_lucky.enqueue("word"))
        self.assertEqual((result.status, result.attempts, result.finished_at), (Status.READY, 1, None))
        self.wait(hours=1)
        self.assertEqual(self.finished(result).return_value, ["word", result.id, "RUNNING", ["word"], 2])
        self.assertEqual([error.exception_class for error in result.errors], [KeyError] * 2)
        self.assertGreater(result.last_attempted_at, result.started_at)

    def test_a_bad_option_stops_an_enqueue(self):
        backends = {"default": {"BACKEND": "jobtick.django.TaskBackend", "OPTIONS": {"atempts": 2}}}
        with override_settings(TASKS=backends), self.assertRaisesMessage(ScheduleError, 'mean "attempts"'):
            billing.echo.enqueue()

    def test_a_scheduled_task_runs_on_its_queue_and_has_results(self):
        set_time(self.scheduler, "2027-01-31T00:00Z")
        self.scheduler.sync([each for each in declared_schedules() if each.id == "invoices"])
        self.assertEqual(self.scheduler.get_schedule("invoices").queue, "emails")
        [run] = run_until(self.scheduler, "2027-02-01T06:00Z")
        self.assertEqual(billing.invoices.get_result(run.id).return_value, f"EUR in {run.id}")

    def test_the_ids_of_manual_runs_are_short_enough_too(self):
        self.scheduler.upsert_schedule("n" * 100, every="1d", task="billing.tasks:echo")
        self.assertLess(len(billing.echo.get_result(self.scheduler.trigger("n" * 100).id).id), 64)

    def test_run_task_finds_it_by_name(self):
        self.assertEqual(run_task("billing.tasks:own_id", id="seven"), ["seven", 1])
