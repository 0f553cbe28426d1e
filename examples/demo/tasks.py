"""The tasks behind jobs.toml. Each is named after its schedule, so the file need not name it."""

import asyncio

from jobtick import current_run, task


@task("stuck-notifications")
async def resend_stuck_notifications() -> None:
    await asyncio.sleep(0.1)
    print(f"Looked for notifications that were stuck at {current_run().scheduled_for:%H:%M:%S}")


@task("orphan-files")
def clean_orphan_files() -> None:
    print(f"Looked for files orphaned since {current_run().last_success or 'the beginning'}")


@task("exchange-rates")
def fetch_exchange_rates(currency: str) -> None:
    if current_run().attempt == 1:
        raise ConnectionError("the bank did not answer (on purpose, to show a retry)")
    print(f"Fetched the rate for {currency}")
