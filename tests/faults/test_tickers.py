import signal
import time
from datetime import datetime

import pytest

from chaos import launcher
from faults.observing import assert_each_slot_ran_once, let_pass
from support.waiting import wait_for

TICK = b'"plans"'


def test_a_ticker_that_wakes_with_a_stale_plan_enqueues_nothing(jobs, redis, ticker, proxy):
    jobs.upsert_schedule("a", every="1h", overlap="allow")
    proxy.hold(TICK)
    stale = ticker("--url", proxy.url)
    assert proxy.holding.wait(30)
    stale.signal(signal.SIGSTOP)
    other = ticker()
    other.wait_for_output("enqueued")
    other.stop()
    proxy.release()
    stale.signal(signal.SIGCONT)
    let_pass(jobs, 0.2)
    assert [run.state for run in jobs.runs("a")] == ["queued"]
    assert redis.hlen("jobs:runs") == 1


def test_a_tick_whose_reply_is_lost_makes_one_run(jobs, redis, ticker, proxy):
    jobs.upsert_schedule("a", every="1h", overlap="allow")
    proxy.drop_reply(TICK)
    ticker("--url", proxy.url)
    wait_for(lambda: proxy.replies_dropped)
    let_pass(jobs, 0.2)
    assert [run.state for run in jobs.runs("a")] == ["queued"]
    assert redis.hlen("jobs:runs") == 1


@pytest.mark.long
def test_tickers_whose_clocks_differ_fire_no_slot_twice_or_early(
    jobs, url, processes, worker, ledger, tmp_path
):
    tickers = []
    for skew in (-90, 0, 90):
        before = time.time()
        tickers.append(launcher.start(processes, "ticker", url=url, cwd=tmp_path, skew=skew))
        its_time = datetime.fromisoformat(tickers[-1].wait_for_output("started").split()[0])
        assert before - 0.01 <= its_time.timestamp() - skew <= time.time()
    worker()
    fields = {"every": "100ms", "jitter": "80ms", "missed": "all", "overlap": "allow", "limit": 30}
    jobs.upsert_schedule("a", task="slow", args=[0.001], **fields)
    ledger.wait(15)
    tickers[1].stop()  # the rest is up to the two wrong clocks
    assert all(entry["time"] >= entry["slot"] for entry in ledger.wait(30))
    assert_each_slot_ran_once(ledger, 100)
