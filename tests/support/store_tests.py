"""Which tests get the mark `store`, and so run again on other servers and with the lowest dependencies."""

# Of these, the tests that talk to a server by themselves. Starting the program is slow, and says no more about it.
RULES = ("scheduling/", "queueing/", "oncall/", "alerting/", "long_runs/")
# Of these, also the tests that start the program, for how it connects, blocks and recovers.
CONNECTION = (
    "queueing/test_results.py",
    "long_runs/test_workers.py::test_one_worker_process",
    "faults/test_connections.py",
    "faults/test_format.py",
    "faults/test_outages.py",
    "faults/test_rq.py",
    "faults/test_scripts.py",
    "faults/test_tls.py",
    "test_async_client.py",
    "test_bulk.py",
)
# Of these, even the slow tests.
TOPOLOGIES = (
    "faults/test_cluster.py",
    "faults/test_sentinel.py::test_clients_find",
    "faults/test_sentinel.py::test_a_frozen_sentinel",
    "faults/test_sentinel.py::test_wait_goes_on",
    "faults/test_tls.py::test_a_cluster",
)


def is_store_test(item):
    name = item.nodeid.removeprefix("tests/")
    if name.startswith(TOPOLOGIES):
        return True
    if item.get_closest_marker("slow"):
        return False
    if name.startswith(RULES) and "url" in item.fixturenames and "program_env" not in item.fixturenames:
        return True
    return name.startswith(CONNECTION)
