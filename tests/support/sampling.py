"""Of a test that is marked `sampled(count)`, `make test` runs that many cases. The others are `long`."""

from collections import defaultdict


def beyond_samples(items):
    """A sample is evenly spread from the first case to the last."""
    tests = defaultdict(list)
    for item in items:
        if mark := item.get_closest_marker("sampled"):
            tests[item.function, *mark.args].append(item)
    for (_, count), cases in tests.items():
        sample = {place * (len(cases) - 1) // max(count - 1, 1) for place in range(count)}
        yield from (case for place, case in enumerate(cases) if place not in sample)
