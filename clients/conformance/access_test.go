//go:build linux

package conformance

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/clientenv"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

func TestKeysAndTLS(t *testing.T) {
	t.Parallel()
	cluster := testcluster.New(t, testcluster.Options{Secure: true})
	cluster.Start()
	const wrongKey = "a-key-that-this-cluster-has-never-heard-of"
	wrongKeyFile := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(wrongKeyFile, []byte(wrongKey+"\n"), 0o600))
	otherAuthority := testcluster.New(t, testcluster.Options{Secure: true}).Certs.CA.Cert

	eachClient(t, func(t *testing.T, c client) {
		claim := command{Name: c.name, TTL: ms(long)}
		c.start(t, cluster.Env()...).hold(t, claim).finish("")

		d := c.start(t, append(cluster.Env(), "TENURE_KEY_FILE="+wrongKeyFile)...)
		for _, op := range []command{
			{Op: "hold", Name: c.name, TTL: ms(long)}, {Op: "lead", Name: c.name, TTL: ms(long)},
			{Op: "get", Name: c.name}, {Op: "watch", Prefix: c.name},
		} {
			if e := d.begin(t, op).ends("denied"); strings.Contains(e.Message, wrongKey) {
				t.Errorf("the error shows the key: %s", e.Message)
			}
		}

		claim.Wait = new(ms(time.Second))
		e := c.start(t, append(cluster.Env(), "TENURE_TLS_CA="+otherAuthority)...).claim(t, claim).expect("done")
		if !slices.Contains([]string{"unavailable", "invalid", "denied"}, e.Error) {
			t.Errorf("a node whose certificate it cannot trust gave %q: %s", e.Error, e.Message)
		}
	})
}

func TestWorksThroughNginx(t *testing.T) {
	against(t, func(t *testing.T, c client, s server, name string) {
		config, err := os.ReadFile(clientenv.Path("deploy/nginx.conf"))
		must(t, err)
		d := c.start(t, endpoints(testenv.Nginx(t, strings.NewReplacer(
			"listen 7420", "listen {addr}", "10.0.0.1:7420", testenv.FreeAddr(t), "10.0.0.2:7420", s.Addr, "10.0.0.3:7420", s.Addr,
		).Replace(string(config)), nil)))
		watch := d.begin(t, command{Op: "watch", Prefix: name})
		watch.sees("synced", "")
		holder := d.hold(t, command{Name: name, TTL: ms(brief)})
		waiter := d.claim(t, command{Name: name, TTL: ms(brief)})
		watch.sees("acquired", name)
		holder.keeps(holder.grant.at.Add(brief + brief/3))
		holder.finish("")
		waiter.held()
		waiter.finish("")
		watch.sees("vacant", name)
	})
}
