package doctor

import (
	"fmt"
	"time"

	"github.com/tenure-lease/tenure/internal/cli/humantime"
	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
	"github.com/tenure-lease/tenure/internal/transport/tlsfiles"
)

// criticalBytes is about what a node writes between two snapshots.
const criticalBytes = 64 << 20

func (c *checklist) diskSpace(disk *tenurev1.DiskSpace) {
	if disk == nil {
		c.add("disk space", Unknown, "", "the node does not say")
		return
	}
	verdict := OK
	switch free := disk.GetFreeBytes(); {
	case free < min(criticalBytes, disk.GetLowBytes()):
		verdict = Danger
	case free < disk.GetLowBytes():
		verdict = Warning
	}
	c.add("disk space", verdict, "make room on the disk that holds --data, or lower --history-count: the node stops when it is full",
		"%s free of %s", formatBytes(disk.GetFreeBytes()), formatBytes(disk.GetSizeBytes()))
}

func formatBytes(n int64) string {
	if n < 1<<30 {
		return fmt.Sprintf("%d MiB", n>>20)
	}
	return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
}

func (c *checklist) certificate(cert *tenurev1.Certificate, now time.Time) {
	check, invalid := "authority", Danger
	advice := "change the authority: put a new one beside it in " + cert.GetFile() + " on every node and client, then replace the nodes' certificates"
	switch tlsfiles.Role(cert.GetRole()) {
	case tlsfiles.Own:
		check, advice = "certificate", "replace "+cert.GetFile()+" and its key, as with 'tenure certs tls HOST --replace'; no restart is needed"
	case tlsfiles.OtherAuthority:
		invalid, advice = Warning, "replace the certificates that it signed, and take it out of "+cert.GetFile()
	case tlsfiles.Issuer:
	}
	begins, ends := cert.GetNotBefore().AsTime(), cert.GetNotAfter().AsTime()
	date := ends.Local().Format(humantime.Layout)
	switch {
	case now.After(ends):
		c.add(check, invalid, advice, "%s expired on %s", cert.GetSubject(), date)
	case now.Before(begins):
		c.add(check, invalid, "check the clocks of this host and of the one that made it", "%s is not valid until %s", cert.GetSubject(), begins.Local().Format(humantime.Layout))
	case ends.Sub(now) < tlsfiles.RenewWithin:
		c.add(check, Warning, advice, "%s expires in %s, on %s", cert.GetSubject(), humantime.Roughly(ends.Sub(now)), date)
	default:
		c.add(check, OK, "", "%s expires on %s", cert.GetSubject(), date)
	}
}
