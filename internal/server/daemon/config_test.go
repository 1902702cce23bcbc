package daemon

import (
	"net"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

func TestAListenerBeyondLoopbackNeedsTLSAndKeysOrAnExcuse(t *testing.T) {
	loopback, everywhere := endpoint{addr: &net.TCPAddr{IP: net.IPv6loopback}}, endpoint{addr: &net.TCPAddr{}}
	withTLS := tlsfiles.Paths{Cert: "cert"}
	for name, c := range map[string]struct {
		config         Config
		clients, peers endpoint
		allowed        bool
	}{
		"loopback":     {Config{}, loopback, endpoint{}, true},
		"clients":      {Config{}, everywhere, loopback, false},
		"peers":        {Config{}, loopback, everywhere, false},
		"TLS alone":    {Config{TLS: withTLS}, everywhere, loopback, false},
		"a key alone":  {Config{AdminKey: "key"}, everywhere, loopback, false},
		"TLS and keys": {Config{TLS: withTLS, AdminKey: "key"}, everywhere, everywhere, true},
		"insecure":     {Config{Insecure: true}, everywhere, everywhere, true},
	} {
		if err := (&Daemon{config: c.config}).checkExposure(c.clients, c.peers); (err == nil) != c.allowed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTheRateErrorAllowedIsCoveredByBothGuards(t *testing.T) {
	for guard, want := range map[time.Duration]float64{0: 0.05, 500 * time.Millisecond: 0.05, 20 * time.Millisecond: 0.02} {
		c := Config{ElectionTimeout: time.Second, LeaderGuard: guard}
		if got := c.maxRateError(); got != want {
			t.Errorf("with a guard of %v: got %v, want %v", guard, got, want)
		}
	}
}

func TestTheAddressThatIsAdvertisedCanBeDialled(t *testing.T) {
	for _, c := range []struct{ typed, peer, want string }{
		{"127.0.0.1:0", "", "127.0.0.1:9"},
		{"[::1]:9", "db1.example:7421", "[::1]:9"},
		{"0.0.0.0:9", "db1.example:7421", "db1.example:9"},
		{":9", "[2001:db8::1]:7421", "[2001:db8::1]:9"},
	} {
		if got := reachedAt(c.typed, &net.TCPAddr{Port: 9}, c.peer); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
