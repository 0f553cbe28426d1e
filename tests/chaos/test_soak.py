import pytest

from chaos import families, memory, order
from chaos.checker import Life, Loss, Spell, check, check_rate
from chaos.soak import soak
from chaos.workload import Load
from jobtick import Schedule

LOAD = Load(Schedule("a", every="1s", overlap="allow", lock="db"), range(0, 2000, 1000), runs_all=True)


def life(slot, first, last, *, attempt=1, run=None, worker="w1", ended=True):
    return Life("a", slot, run or f"a-{slot}", attempt, worker, first, last, ended)


def kinds(problems):
    return {problem.partition(":")[0] for problem in problems}


def judged(*lives, spells=()):
    return kinds(check([LOAD], lives, {"a": {"succeeded": 2}}, spells).problems)


@pytest.mark.slow
def test_a_short_soak_keeps_the_guarantees(tmp_path):
    assert soak(tmp_path, seed=1, slots=1500, fault_count=27, rate=100) == []


@pytest.mark.slow
def test_a_soak_in_which_redis_comes_back_empty_keeps_them_too(tmp_path):
    assert soak(tmp_path, seed=1, slots=3000, fault_count=28, rate=100, losses=True) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("broken", "faults", "problem"),
    [("cas", 5, "enqueued twice"), ("wait", 27, "change lost"), ("fence", 54, "overlapped")],
)
def test_the_soak_notices_a_safeguard_that_is_taken_out(tmp_path, broken, faults, problem):
    assert problem in kinds(
        soak(tmp_path, seed=1, slots=faults * 60, fault_count=faults, rate=100, broken=broken)
    )


def test_the_checker_notices_runs_of_one_schedule_that_overlap_unless_one_is_frozen():
    load, lives = (
        Load(Schedule("a", every="1s"), LOAD.slots, True),
        [life(0, 0, 5), life(1000, 3, 6, worker="w2")],
    )

    def judged(kind):
        return kinds(check([load], lives, {"a": {"succeeded": 2}}, [Spell("w1", kind, 1, 4)]).problems)

    assert (judged("cut off"), judged("frozen")) == ({"overlapped"}, set())


def test_the_checker_notices_code_with_one_attempt_that_starts_twice():
    lives = [Life("errand", 0, "e", attempt, "w", attempt, attempt, True) for attempt in (1, 2)]
    assert kinds(check([], lives, {}, ()).problems) == {"started twice"}


def test_a_loss_of_data_excuses_only_the_runs_that_redis_had():
    def judged(*active):
        loss = Loss(5000, set(active), {})
        return kinds(check([LOAD], [life(0, 0, 1)], {"a": {}}, (), [loss]).problems)

    assert (judged(("a", 1000)), judged(("a", 0))) == (set(), {"lost"})


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("", None),
        ("did-open a a 2 8", "step repeated"),
        ("began a/0 other 1 3", "made twice"),
        ("began a a 2 7.5", "resumed twice"),
        ("resumed a a 2 4.5", "resumed early"),
        ("wrong-results a a 2 8", "wrong results"),
    ],
)
def test_the_checker_notices_what_goes_wrong_in_a_family(line, problem):
    lines = ["began a a 1 0", "did-open a a 1 1", "recorded-open a a 1 2", "began a a 2 6", "resumed a a 2 7"]
    lines += [
        "began a/0 b 1 3",
        "ended a/0 b 1 4",
        "began a/1 c 1 3",
        "ended a/1 c 1 5",
        *filter(None, [line]),
    ]
    found = kinds(families.check(families.read_signs(lines))[0])
    assert problem in found if problem else not found


@pytest.mark.parametrize(
    ("starts", "problem"),
    [((5, 6), None), ((4, 6), "started in a pause"), ((7, 6), "out of order"), ((5, None), "lost")],
)
def test_the_checker_notices_a_run_that_passes_a_pause_or_its_turn(starts, problem):
    assert kinds(order.check([order.Round(0, 5, [0, 1])], starts.__getitem__)) == {problem} - {None}


def test_the_checker_notices_a_lost_slot():
    assert judged(life(0, 0, 1), life(1000, 2, 3)) == set()
    assert "lost" in judged(life(0, 0, 1))
    assert "lost" in judged(life(0, 0, 1), life(1000, 2, 3, ended=False))


@pytest.mark.parametrize("second", [{}, {"run": "a-0x", "attempt": 2}])
def test_the_checker_notices_a_slot_that_ran_as_two_runs(second):
    assert judged(life(0, 0, 1), life(0, 4, 5, **second), life(1000, 2, 3)) == {"enqueued twice"}


@pytest.mark.parametrize(
    ("spell", "expected"),
    [
        (Spell("w1", "frozen", 11, 14), set()),
        (Spell("w1", "cut off", 11, 14), {"lock shared"}),
        (Spell("w3", "frozen", 11, 14), {"alive together", "lock shared"}),
        (Spell("w1", "frozen", 1, 4), {"alive together", "lock shared"}),
    ],
)
def test_only_the_workers_own_trouble_at_the_time_excuses_an_overlap(spell, expected):
    lives = [life(0, 10, 15), life(0, 13, 16, attempt=2, worker="w2"), life(1000, 20, 21)]
    assert judged(*lives, spells=[spell]) == expected


def test_the_checker_counts_the_holders_of_a_lock_of_two():
    load = Load(
        Schedule("a", every="1s", overlap="allow", lock="db", lock_size=2),
        range(0, 3000, 1000),
        runs_all=True,
    )

    def judged(third):
        lives = [life(0, 0, 5), life(1000, 1, 4), life(2000, third, 9)]
        return kinds(check([load], lives, {"a": {"succeeded": 3}}, ()).problems)

    assert (judged(third=4.5), judged(third=3)) == (set(), {"lock shared"})


def test_the_checker_notices_a_child_that_is_lost_or_made_twice():
    def judged(*runs):
        lives = [Life("child", 0, run, 1, "w", 0, 1, True) for run in runs]
        return kinds(check([], [Life("parent", 0, "p", 2, "w", 0, 1, True), *lives], {}, ()).problems)

    assert (judged("one"), judged(), judged("one", "two")) == (set(), {"lost"}, {"enqueued twice"})


def test_the_checker_notices_a_crowded_second():
    assert (check_rate([0, 500, 1000], 2), kinds(check_rate([0, 500, 999], 2))) == ([], {"rate exceeded"})


def test_the_memory_check_tells_growth_from_noise():
    noisy = [30e6 + number % 2 * 2e6 for number in range(80)]
    leaking = [30e6 + number * 50e3 for number in range(80)]
    assert memory.judge({"noisy": noisy, "leaking": leaking}) == ["grew: leaking"]


def test_the_memory_check_excuses_two_steps_of_the_watchdog_and_no_leak():
    stepping = [(50 + 2 * (sample > 30) + 2 * (sample > 50)) << 20 for sample in range(memory.SAMPLES)]
    leaking = [size + 60_000 * sample for sample, size in enumerate(stepping)]
    assert memory.judge({"watch, RSS": stepping, "ticker, RSS": stepping}) == ["grew: ticker, RSS"]
    assert memory.judge({"watch, RSS": leaking}) == ["grew: watch, RSS"]


def test_the_memory_run_names_the_stores_that_did_not_fill(tmp_path):
    assert memory.measure(tmp_path, 1, schedules=2, patience=0) == [
        "not full after 0 s: the histories",
        "not full after 0 s: the stream of alerts",
        "not full after 0 s: the ticker's caches",
    ]


def test_the_memory_run_ends_when_the_worker_refuses_its_arguments(tmp_path):
    problems = memory.measure(tmp_path, 1, schedules=2, worker_arguments=["--no-such-flag"], patience=60)
    assert problems == ["not alive throughout: worker"]
