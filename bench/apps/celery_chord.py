"""Starts a chord of COUNT no-ops, and prints the time at which it began."""

import sys
import time

from celery import chord
from redbeat_app import child, parent

if __name__ == "__main__":
    began = time.time()
    chord(child.s(user) for user in range(int(sys.argv[1])))(parent.s())
    print(began)
