"""The only code that knows Redis's keys.

Each operation is a generator that yields requests and is sent their answers, so one body serves both the
blocking `Link` and the `AsyncLink`.
"""
