package daemon

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// describeHost adds what only the daemon knows to the node's report for `tenure doctor`.
func (d *Daemon) describeHost(report *tenurev1.NodeReport) {
	if space, err := d.store.Space(); err == nil {
		report.Disk = &tenurev1.DiskSpace{FreeBytes: int64(space.Free), SizeBytes: int64(space.Size), LowBytes: int64(space.Low())}
	}
	for _, c := range d.certificates() {
		report.Certificates = append(report.Certificates, &tenurev1.Certificate{
			Role: string(c.Role), File: c.File, Subject: c.Subject.String(),
			NotBefore: timestamppb.New(c.NotBefore), NotAfter: timestamppb.New(c.NotAfter),
		})
	}
}

var (
	connectionsDesc = prometheus.NewDesc("tenure_connections", "Client connections that count towards the limit.", nil, nil)
	connectionsMax  = prometheus.NewDesc("tenure_connections_limit", "The lesser of --max-connections and what the limit on open files allows.", nil, nil)
	evictedDesc     = prometheus.NewDesc("tenure_connections_evicted_total", "Idle client connections that were closed to make room.", nil, nil)
	diskFreeDesc    = prometheus.NewDesc("tenure_disk_free_bytes", "Space left on the data directory's disk.", nil, nil)
	diskSizeDesc    = prometheus.NewDesc("tenure_disk_size_bytes", "Size of the data directory's disk.", nil, nil)
	diskLowDesc     = prometheus.NewDesc("tenure_disk_low_bytes", "Free space below which the node warns.", nil, nil)
	expiryDesc      = prometheus.NewDesc("tenure_certificate_expiry_timestamp_seconds", "When each certificate in the node's TLS files expires.",
		[]string{"role", "subject", "fingerprint"}, nil)
)

// hostCollector exports the node's use of its host: connections, disk and certificates.
type hostCollector struct{ daemon *Daemon }

func (hostCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{connectionsDesc, connectionsMax, evictedDesc, diskFreeDesc, diskSizeDesc, diskLowDesc, expiryDesc} {
		out <- desc
	}
}

func (c hostCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	connections := c.daemon.clients.connections
	admitted, evicted := connections.counts()
	gauge(connectionsDesc, float64(admitted))
	gauge(connectionsMax, float64(connections.quota.admitted))
	out <- prometheus.MustNewConstMetric(evictedDesc, prometheus.CounterValue, float64(evicted))
	if space, err := c.daemon.store.Space(); err == nil {
		gauge(diskFreeDesc, float64(space.Free))
		gauge(diskSizeDesc, float64(space.Size))
		gauge(diskLowDesc, float64(space.Low()))
	}
	for _, cert := range c.daemon.certificates() {
		// An old authority and its successor often have one subject.
		sum := sha256.Sum256(cert.Raw)
		gauge(expiryDesc, float64(cert.NotAfter.Unix()), string(cert.Role), cert.Subject.String(), hex.EncodeToString(sum[:8]))
	}
}
