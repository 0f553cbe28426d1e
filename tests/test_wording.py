import pytest

from jobtick.reports.wording import PAGE, TERMINAL, relative, span


@pytest.mark.parametrize(
    ("seconds", "terminal", "page"),
    [
        (0.04, "40ms", "40 ms"),
        (2, "2.0s", "2 s"),
        (2.5, "2.5s", "2.5 s"),
        (59.9, "59s", "59 s"),
        (3 * 3600 + 20 * 60 + 5, "3h 20m", "3 h 20 min"),
        (3600 + 5, "1h", "1 h"),
        (1200 * 86400, "1200d", "1,200 d"),
    ],
)
def test_a_length_of_time_keeps_its_two_largest_units(seconds, terminal, page):
    assert (span(seconds, TERMINAL), span(seconds, PAGE)) == (terminal, page)


@pytest.mark.parametrize(
    ("seconds", "terminal", "page"),
    [
        (-0.5, "now", "now"),
        (2.5, "in 2.5s", "in 2 s"),
        (330, "in 5m 30s", "in 5 min"),
        (-7800, "2h 10m ago", "2 h 10 min ago"),
        (8 * 86400 + 3600, "in 8d 1h", "in 8 d"),
    ],
)
def test_a_page_words_a_relative_time_more_coarsely_than_a_terminal(seconds, terminal, page):
    assert (relative(seconds, TERMINAL), relative(seconds, PAGE)) == (terminal, page)
