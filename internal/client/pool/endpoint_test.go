package pool

import (
	"strings"
	"testing"
)

func TestParseEndpoints(t *testing.T) {
	for typed, want := range map[string]string{
		" a:1, b:2,\n":            "http://a:1 http://b:2",
		"a a:7420":                "http://a:7420",
		":9":                      "http://127.0.0.1:9",
		"::1,[::1]:9":             "http://[::1]:7420 http://[::1]:9",
		"HTTPS://a/,http://b":     "https://a:443 http://b:80",
		" , ":                     "is empty",
		"7420":                    "has no host",
		"a:70000":                 "impossible port",
		"a:b":                     "neither host:port nor a URL",
		"grpc://a:1":              "unknown scheme",
		"http://a:1/v1":           "leave the rest out",
		"https://user:secret@a:1": "leave the rest out",
	} {
		endpoints, err := ParseEndpoints([]string{typed}, false)
		var urls []string
		for _, e := range endpoints {
			urls = append(urls, e.URL())
		}
		if strings.Join(urls, " ") != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gave %v, %v; want %s", typed, urls, err, want)
		}
	}
	if _, err := ParseEndpoints([]string{"http://a"}, true); err == nil {
		t.Error("a clear-text URL was accepted with TLS settings")
	}
}

func TestRemoteNodeCannotPointAtThisHost(t *testing.T) {
	for _, addr := range []string{"127.0.0.1:1", "localhost:1", "[::]:1", "0.0.0.0:1", ":1"} {
		if worthDialing(addr, "db1:1") || !worthDialing(addr, "127.0.0.1:2") {
			t.Errorf("%s is not dialled exactly when a local node advertises it", addr)
		}
	}
}
