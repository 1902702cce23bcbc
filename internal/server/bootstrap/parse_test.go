package bootstrap

import (
	"strings"
	"testing"
)

func TestFoundersAsPeopleTypeThem(t *testing.T) {
	const want = "a=h1:1,b=[::1]:2"
	for _, typed := range [][]string{
		{want}, {"b=[::1]:2, a=h1:1,\n"}, {"a=h1:1", "b=[::1]:2"}, {"a=http://h1:1/ b=https://[::1]:2"},
	} {
		if founders, err := ParseFounders(typed); listOf(founders) != want {
			t.Errorf("%q: got %v, %v", typed, founders, err)
		}
	}
	for typed, words := range map[string]string{
		"h1:1":          "name=address",
		"a = h1:1":      "name=address",
		"a=h1":          "host:port",
		"a=h1:70000":    "host:port",
		"a=h1:1/path":   "host:port",
		"a=user@h1:1":   "host:port",
		"a=:1":          "nobody can connect",
		"a=[::]:1":      "nobody can connect",
		"a=h1:0":        "nobody can connect",
		"=h1:1":         "not a node's name",
		"a=h1:1,a=h2:1": "its own name",
	} {
		if _, err := ParseFounders([]string{typed}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: got %v, want %q", typed, err, words)
		}
	}
}
