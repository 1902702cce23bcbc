import time

# It is long because only a failing test waits all of it.
PATIENCE = 60
# A TTL that no test outlasts, so what ends under it did not expire.
LONG = 600


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result
