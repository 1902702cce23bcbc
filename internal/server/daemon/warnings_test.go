package daemon

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-lease/tenure/internal/cli/certs"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/server/store"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

func makeCertificates(t *testing.T, dir string) tlsfiles.Paths {
	host, _ := certs.ParseHost("127.0.0.1")
	made, err := certs.Make(dir, []certs.Host{host}, true)
	if err != nil {
		t.Fatal(err)
	}
	return tlsfiles.Paths{Cert: made.Nodes[0].Cert, Key: made.Nodes[0].Key, CA: made.CA.Cert}
}

func TestAWarningIsLoggedAtOnceAndThenDaily(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		ctx, cancel := context.WithTimeout(t.Context(), 60*time.Hour)
		defer cancel()
		logWarnings(ctx, slog.New(slog.NewTextHandler(&log, nil)), func() []warning {
			return diskWarnings(store.Space{Free: 1 << 20, Size: 1 << 30}, "dir")
		})
		if times := strings.Count(log.String(), "nearly full"); times != 3 {
			t.Errorf("logged %d times in two and a half days", times)
		}
	})
}

func TestLowSpaceDependsOnTheDisk(t *testing.T) {
	const mib, gib = 1 << 20, 1 << 30
	for space, low := range map[store.Space]bool{
		{Free: 60 * mib, Size: 64 * mib}: false, {Free: 20 * mib, Size: 64 * mib}: true,
		{Free: 500 * mib, Size: 4 * gib}: false, {Free: 400 * mib, Size: 4 * gib}: true,
		{Free: 50 * gib, Size: 1000 * gib}: false, {Free: 9 * gib, Size: 1000 * gib}: true,
	} {
		if warned := diskWarnings(space, "") != nil; warned != low {
			t.Errorf("%+v: warned is %v", space, warned)
		}
	}
}

func TestACertificateIsWarnedOfOutsideItsGoodTime(t *testing.T) {
	files, err := tlsfiles.Load(makeCertificates(t, t.TempDir()), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	own := files.Certificates()[:1]
	for words, now := range map[string]time.Time{
		"":              time.Now(),
		"not valid yet": own[0].NotBefore.Add(-time.Minute),
		"expires soon":  own[0].NotAfter.Add(-29 * 24 * time.Hour),
		"has expired":   own[0].NotAfter.Add(time.Minute),
	} {
		got := certificateWarnings(own, now)
		if (got == nil) != (words == "") || got != nil && !strings.Contains(got[0].message, words) {
			t.Errorf("at %v: got %v, want %q", now, got, words)
		}
	}
}

func TestANodeWithExpiredCertificatesSaysSoEverywhere(t *testing.T) {
	t.Parallel()
	n, dir := newNode(t, "n1"), t.TempDir()
	// A bubble's clock is in the year 2000.
	synctest.Test(t, func(t *testing.T) { n.settings.TLS = makeCertificates(t, dir) })
	n.start()
	n.awaitReady()
	testenv.Eventually(t, "both certificates to be logged", func() bool { return strings.Count(n.logged(), "has expired") == 2 })

	scraper := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	reply, err := scraper.Get("https://" + n.settings.Listen + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	metrics, _ := io.ReadAll(reply.Body)
	for _, series := range []string{`role="node"`, `role="issuer"`, "\ntenure_disk_free_bytes ", "\ntenure_connections_limit "} {
		if !strings.Contains(string(metrics), series) {
			t.Errorf("the metrics lack %s", series)
		}
	}
	fresh := makeCertificates(t, t.TempDir())
	for from, to := range map[string]string{fresh.Cert: n.settings.TLS.Cert, fresh.Key: n.settings.TLS.Key} {
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Eventually(t, "the report to follow the files, with no connection to prompt it", func() bool {
		report := &tenurev1.NodeReport{}
		n.describeHost(report)
		return report.GetCertificates()[0].GetNotAfter().AsTime().After(time.Now()) && report.GetDisk().GetFreeBytes() > 0
	})
}
