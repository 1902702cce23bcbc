#!/usr/bin/env python3
"""Holds a Tenure lease with the standard library alone, on Linux or macOS.

usage: holder.py HOST:PORT[,HOST:PORT...] NAME TTL_SECONDS
"""

import http.client
import json
import os
import random
import re
import secrets
import signal
import socket
import sys
import threading
import time

_suspended = 0.0


def now():
    """Reads a clock that counts suspend and that NTP neither steps nor slews.

    time.monotonic() stops while the machine sleeps, and the server's clock does not.
    """
    global _suspended
    if hasattr(time, "CLOCK_BOOTTIME"):  # On macOS the raw clock counts sleep itself.
        asleep = time.clock_gettime(time.CLOCK_BOOTTIME) - time.clock_gettime(time.CLOCK_MONOTONIC)
        _suspended = max(_suspended, asleep)  # A pause between the two makes it too small.
    return _suspended + time.clock_gettime(time.CLOCK_MONOTONIC_RAW)


class Refused(Exception):
    """An answer other than success. Its code is "unavailable" if none came."""

    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Lease:
    """One tenure: `with` waits for it, renews it meanwhile, and releases it."""

    def __init__(self, endpoints, name, ttl):
        self.name, self.ttl, self.token = name, ttl, None
        self._endpoints = list(endpoints)
        if not endpoints or not all(re.fullmatch(r"[^/\s]+:\d{1,5}", e) for e in endpoints):
            raise ValueError(f"endpoints are {endpoints}: give a list of HOST:PORT")
        if not 0.1 <= ttl <= 30 * 86400:
            raise ValueError(f"ttl is {ttl}: give 0.1 seconds to 30 days")
        self._period = 0.3 * ttl
        self._lock = threading.Lock()
        self._safe_until = 0.0
        self._leaving = threading.Event()
        self._renewer = threading.Thread(target=self._renew)

    def remaining(self):
        """Returns the seconds for which nobody else can hold the name. Zero is final.

        It reads the clock afresh, so neither a hung call nor a pause can make it late.
        """
        with self._lock:
            return max(self._safe_until - now(), 0.0)

    def __enter__(self):
        claim = {
            "ttl": f"{self.ttl:.9f}s",
            "holder": f"{socket.gethostname()}:{os.getpid()}",
            "requestId": secrets.token_hex(16),  # A retry with it gets the same grant, renewed.
            "wait": f"{self._period:.9f}s",
            "keepPlace": True,
        }
        began = heard = now()
        while True:
            sent = now()
            try:
                claim["waited"] = f"{sent - began:.9f}s"
                lease = self._call("Acquire", claim, timeout=self._period + 3)["lease"]
                if now() - sent <= self._period:  # Otherwise too much of it is gone: ask again.
                    break
                heard = now()
            except Refused as refusal:
                if refusal.code == "aborted":  # Another holds it.
                    heard = now()
                elif refusal.code != "unavailable" or now() - heard > 10:
                    raise
                time.sleep(0.01)
        self.token, self._safe_until = int(lease["token"]), self._deadline(sent)
        self._renewer.start()
        return self

    def __exit__(self, *_):
        with self._lock:
            self._safe_until = 0.0
        self._leaving.set()
        self._renewer.join()
        try:
            self._call("Release", {"token": self.token}, timeout=self._period)
        except Refused:
            pass  # It will expire.

    def _deadline(self, sent):
        # The server began to count no earlier than the send, so the whole round
        # trip comes out of our share. So does 5%, for clocks that differ in rate.
        return sent + 0.95 * self.ttl

    def _renew(self):
        pause = self._period
        while not self._leaving.wait(pause * random.uniform(0.9, 1)) and self.remaining():
            sent = now()
            try:
                self._call("Renew", {"token": self.token}, timeout=self._period / 2)
                safe_until, pause = self._deadline(sent), sent + self._period - now()
            except Refused as refusal:
                if refusal.code != "failed_precondition":
                    pause = self._period / 30
                    continue
                safe_until = 0.0  # It has expired, or been revoked.
            with self._lock:
                if now() < self._safe_until:  # A late reply revives nothing.
                    self._safe_until = safe_until

    def _call(self, method, fields, timeout):
        endpoint = self._endpoints[0]
        connection = http.client.HTTPConnection(endpoint, timeout=timeout)
        try:
            body = json.dumps({"name": self.name, **fields})
            connection.request("POST", f"/tenure.v1.LeaseService/{method}", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = json.load(response)
            if response.status == 200:
                return answer
        except (OSError, ValueError, http.client.HTTPException) as error:
            answer = {"code": "unavailable", "message": f"{endpoint}: {error}"}
        finally:
            connection.close()
        if answer["code"] == "unavailable":
            self._endpoints.append(self._endpoints.pop(0))
        raise Refused(answer["code"], answer.get("message"))


def main():
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    _, endpoints, name, ttl = sys.argv
    try:
        lease = Lease(endpoints.replace(",", " ").split(), name, float(ttl))
    except ValueError as error:
        sys.exit(f"holder.py: {error}")
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, lambda number, _: sys.exit(128 + number))  # This leaves the `with`.

    step = lease.ttl / 10
    try:
        with lease:
            print("holding, with token", lease.token, flush=True)
            # Begin a step only with time to finish it, and pass the token to whatever it changes.
            while (left := lease.remaining()) > 2 * step:
                print(f"working, safe for {left:.2f} s more", flush=True)
                time.sleep(step)
            print(f"stopped: the lease was not renewed, and has {left:.2f} s left", flush=True)
    except Refused as error:
        sys.exit(f"holder.py: {error}")
    sys.exit(76)


if __name__ == "__main__":
    main()
