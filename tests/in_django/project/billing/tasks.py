import asyncio
import functools
import os
import time

from django.core.mail import send_mail
from mysite.api import signals, tasks
from shop.models import Note

import jobtick


@jobtick.task
def cleanup():
    print("cleaning the bills")


@tasks.task
def email_users(emails, subject, message):
    return send_mail(subject=subject, message=message, from_email=None, recipient_list=emails)


@tasks.task
def echo(*args, **kwargs):
    return {"args": args, "kwargs": kwargs}


@tasks.task
async def count_notes():
    await asyncio.sleep(0)
    return await Note.objects.acount()


def logged(function):
    return functools.wraps(function)(lambda *args: function(*args))


@tasks.task
@logged
async def count_notes_plus(more):
    return await Note.objects.acount() + more


@tasks.task(takes_context=True, backend="patient")
def third_time_lucky(context, word):
    if context.attempt < 3:
        raise KeyError(context.attempt)
    own = context.task_result
    return [word, own.id, own.status, own.args, len(own.errors)]


@tasks.task(takes_context=True)
async def own_id(context):
    return [context.task_result.id, context.attempt]


@tasks.task
def double_dictionary(key):
    return {key: key * 2}


class CardError(Exception):
    pass


@tasks.task
def evaluate(code):
    exec(code, scope := {"os": os, "time": time, "CardError": CardError, "jobtick": jobtick})
    return scope.get("value")


@jobtick.scheduled("invoices", cron="0 6 1 * *", kwargs={"currency": "EUR"})
@tasks.task(takes_context=True, queue_name="emails")
def invoices(context, currency):
    return f"{currency} in {context.task_result.id}"


def note_signal(signal, sender, task_result, **kwargs):
    if os.environ.get("NOTE_SIGNALS"):
        Note.objects.create(text=f"{task_result.id} {task_result.status}")


signals.task_started.connect(note_signal)
signals.task_finished.connect(note_signal)
