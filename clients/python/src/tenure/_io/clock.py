"""The clock that ends leases. `time.monotonic` will not do: it stops while the machine sleeps, and servers do not."""

import sys
import time

# Timers stop in suspend too, so one may only wake us, this often, to read the clock.
MAX_SLEEP = 0.1

if sys.platform == "linux":
    _suspended = 0.0

    def now() -> float:
        """Linux has no one clock that is fit: MONOTONIC_RAW stops in suspend, and NTP slews BOOTTIME."""
        global _suspended
        # A pause between these two readings makes the difference too small, which the maximum ignores.
        asleep = time.clock_gettime(time.CLOCK_BOOTTIME) - time.clock_gettime(time.CLOCK_MONOTONIC)
        _suspended = most = max(_suspended, asleep)
        return most + time.clock_gettime(time.CLOCK_MONOTONIC_RAW)

elif sys.platform == "darwin":

    def now() -> float:
        return time.clock_gettime(time.CLOCK_MONOTONIC_RAW)

elif sys.platform == "win32":
    import ctypes

    _interrupt_time = ctypes.WinDLL("api-ms-win-core-realtime-l1-1-1.dll").QueryInterruptTimePrecise

    def now() -> float:
        ticks = ctypes.c_uint64()  # of 100 ns
        _interrupt_time(ctypes.byref(ticks))
        return ticks.value / 1e7

else:
    now = time.monotonic
