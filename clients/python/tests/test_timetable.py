from datetime import datetime, timezone

from tenure import Schedule
from tenure._core.claim import Claim
from tenure._core.timetable import Timetable
from tenure._core.wire import JobTimes

HOUR = [datetime.fromtimestamp(3600 * n, timezone.utc) for n in range(3)]


def timetable(retries):
    return Timetable(Claim("x", 10, None, Schedule("@hourly", retries=retries), {}, None))


def test_without_retries_a_failure_waits_for_the_next_time():
    assert timetable(None).after_failure(HOUR[0], JobTimes(HOUR[0], HOUR[1]), 5, 0) == 3600


def test_a_time_that_came_during_a_failed_run_is_claimed_at_once():
    assert timetable(None).after_failure(HOUR[0], JobTimes(HOUR[1], HOUR[2]), 3605, 0) == 3605


def test_retries_slow_down_but_never_delay_the_next_time():
    times, retrying = JobTimes(HOUR[0], HOUR[1]), timetable(100)
    pauses = [retrying.after_failure(HOUR[0], times, 0, 0) for _ in range(11)]
    assert pauses == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert retrying.after_failure(HOUR[0], times, 3599, 0) == 3600
    assert retrying.after_failure(HOUR[1], JobTimes(HOUR[1], HOUR[2]), 3600, 0) == 3601
