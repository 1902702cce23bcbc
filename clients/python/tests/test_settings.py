import pickle
import sys
import time
from datetime import datetime, timedelta

import pytest

import tenure
from tenure._io import clock
from tenure._io.config import Config


@pytest.mark.parametrize(
    ("typed", "urls"),
    [
        ("", ["http://127.0.0.1:7420"]),
        (" n1:1, N2:2 ,\r\n", ["http://n1:1", "http://n2:2"]),
        ("n1 n1:7420", ["http://n1:7420"]),
        ("HTTPS://n1/", ["https://n1:443"]),
        ("::1,[::1]:9,:8", ["http://[::1]:7420", "http://[::1]:9", "http://127.0.0.1:8"]),
    ],
)
def test_endpoints_as_people_type_them(typed, urls):
    assert Config(None, {"environ": {"TENURE_ENDPOINTS": typed}}).urls == urls


@pytest.mark.parametrize(
    "typed", ["7420", "n1:x", "n1:0", "n1:70000", "ftp://n1", "http://n1/v1", "me:secret@n1", ",", [], [("n1", 1)], 5]
)
def test_bad_endpoints_are_refused(typed):
    with pytest.raises(tenure.InvalidError, match="endpoint") as raised:
        tenure.Client(typed, environ={})
    assert "secret" not in str(raised.value)


def test_a_key_file_may_have_been_saved_on_windows(tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    credentials = Config(None, {"environ": {"TENURE_KEY_FILE": str(tmp_path / "key")}}).credentials
    assert credentials.key == "secret"
    assert "secret" not in repr(credentials)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"key": "secret\nHost: x"}, "key"),
        ({"key_file": "secret"}, "key_file"),
        ({"key": "secret", "key_file": "b"}, "both"),
        ({"tls_ca": __file__ + ".missing"}, "TLS"),
        ({"tls_ca": sys.executable + "/.."}, "TLS"),
        ({"tls_cert": __file__}, "together"),
        ({"guard_band": 0}, "guard_band"),
    ],
)
def test_bad_settings_are_refused_without_showing_a_key(options, words):
    with pytest.raises(tenure.InvalidError, match=words) as raised:
        tenure.Client(environ={}, **options)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        ({"name": ""}, "name is empty"),
        ({"name": b"x"}, "give a str"),
        ({"name": "\ud800"}, "Unicode"),
        ({"ttl": "10s"}, "number of seconds"),
        ({"ttl": True}, "number of seconds"),
        ({"ttl": float("nan")}, "ttl"),
        ({"ttl": timedelta(days=31)}, "30 days"),
        ({"wait": -1}, "wait"),
        ({"slots": 0}, "slots"),
        ({"value": "é" * 2049}, "4096"),
        ({"grace": 9}, "no time to renew"),
        ({"cooldown": 1, "schedule": "@daily"}, "cooldown and schedule"),
    ],
)
def test_a_bad_claim_is_refused_before_any_call(client, claim, words):
    client.close()
    with pytest.raises(tenure.InvalidError, match=words):
        client.acquire(**{"name": "x", "ttl": 10} | claim)


def test_a_misspelt_option_is_not_ignored(client):
    with pytest.raises(TypeError, match="sharde"):
        client.acquire("x", ttl=10, sharde=True)


def test_a_scheduled_time_needs_a_zone():
    with pytest.raises(tenure.InvalidError, match="time zone"):
        tenure.Schedule("@daily", at=datetime.fromisoformat("2026-01-01"))


def test_an_error_can_come_back_from_a_worker():
    error = tenure.LostError("lost", "x", 7, "revoked", tenure.Revocation("ops", "stuck"))
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), vars(copy)) == ("lost", vars(error))


@pytest.mark.skipif(sys.platform != "linux", reason="it moves one of Linux's clocks")
def test_time_in_suspend_ends_a_lease(client, name, monkeypatch):
    lease, real = client.acquire(name, ttl=600), time.clock_gettime
    monkeypatch.setattr(clock, "_suspended", clock._suspended)  # So that it is put back.
    monkeypatch.setattr(time, "clock_gettime", lambda which: real(which) + 600 * (which == time.CLOCK_BOOTTIME))
    assert lease.lost.is_set()
    assert lease.remaining() == 0
    client.close()
