package redis

import (
	"bufio"
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/core/valid"
)

func TestRequestsMayBePipelinedOrTyped(t *testing.T) {
	t.Parallel()
	c := startPort(t).client()
	c.send(slices.Concat(request("SET", "k", "a b", "NX", "EX", "600"), []byte("\r\n*0\r\nget k\n  tenure.token k \"a c\"\r\n"), request("QUIT"), request("PING")))
	for _, want := range []string{"+OK", "$a b", "$-1", "+OK", "closed"} {
		if got := c.receive(); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestABadRequestIsToldWhyBeforeItHasAllArrived(t *testing.T) {
	t.Parallel()
	p := startPort(t)
	for sent, words := range map[string]string{
		"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$500000000\r\n": "131072 bytes",
		"*100000\r\n":              "the limit is 256",
		"*1\r\n$-2\r\n":            "Protocol error",
		"*1\r\n$1\r\nabc\r\n":      "Protocol error",
		"$9223372036854775807 x\n": "Protocol error",
		strings.Repeat("a", 5000):  "longer than 1024",
		"\x16\x03\x01":             "does not speak TLS",
		"POST / HTTP/1.1\r\nHost: x\r\n\r\nSET posted v EX 600\r\n": "400 Bad Request",
	} {
		c := p.client()
		c.send([]byte(sent))
		if got := c.receive(); !strings.Contains(got, words) {
			t.Errorf("%.50q: got %q, want %q", sent, got, words)
		}
	}
	c := p.client()
	c.want(":0", "EXISTS posted")
	c.want(`-ERR unknown command "x\r\n+ok"…`, "", "x\r\n+OK")
	c.want("-ERR…131072 bytes", "SET k", strings.Repeat("v", 4<<20), "EX", "5")
}

func FuzzReadRequest(f *testing.F) {
	for _, seed := range []string{string(request("SET", "k", "\r\n")), "get 'a b'\r\n", "*1\r\n$-2\r\n", "*2\r\n$0\r\n\r\n\n", "\"\n"} {
		f.Add([]byte(seed))
	}
	read := func(data []byte) (args []string, reserved int, err error) {
		args, err = readRequest(bufio.NewReader(bytes.NewReader(data)), func(bytes int) error { reserved = bytes; return nil })
		return args, reserved, err
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		args, reserved, err := read(data)
		if reserved > 2*maxRequestBytes || len(args) > maxArguments {
			t.Fatalf("%d bytes for %d arguments", reserved, len(args))
		}
		if again, _, againErr := read(request(args...)); err == nil && (againErr != nil || !slices.Equal(again, args)) {
			t.Fatalf("%q comes back as %q, %v", args, again, againErr)
		}
	})
}

func FuzzEscape(f *testing.F) {
	for _, seed := range []string{"plain", `a\x23`, "a#b", "\xff\\x\x00", `\\x5c`, "\u0085\ufffd", "\\x\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if value := escapeValue(s); unescape(value) != s || len(value) <= valid.MaxValueBytes && valid.Value(value) != nil {
			t.Fatalf("the value %q is stored as %q", s, value)
		}
		name, err := nameOf(s)
		if err == nil && (unescape(name) != s || valid.ClaimName(name) != nil) {
			t.Fatalf("the key %q has the name %q", s, name)
		}
		if valid.ClaimName(s) == nil && !strings.Contains(s, `\x`) && name != s {
			t.Fatalf("the key %q is a name, and became %q", s, name)
		}
	})
}

// FuzzCommands runs two commands on a copy of a key, which must not panic or make a swap that the core refuses.
func FuzzCommands(f *testing.F) {
	f.Add("set k v px 100 get", "pexpire k 9223372036854775807 gt")
	f.Add("getrange k -9223372036854775808 2", "getex k exat 1")
	f.Fuzz(func(t *testing.T, first, second string) {
		tx := transaction{before: snapshot{name: "k", key: key{exists: true, value: "old", left: 50}}}
		for _, command := range []string{first, second} {
			args := strings.Split(command, " ")
			_, found, err := lookUp(args)
			if err != nil || found.onKey == nil {
				return
			}
			if _, err := found.onKey(&tx, args[1:]); err != nil {
				return
			}
		}
		if swap, _ := tx.effect(); swap != nil && (swap.TTL < 0 || swap.TTL > valid.MaxTTL || swap.TTL == 0 && !swap.Delete && !tx.before.key.exists) {
			t.Fatalf("got %+v", swap)
		}
	})
}
