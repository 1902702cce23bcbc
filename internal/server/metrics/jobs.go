package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenure-lease/tenure/internal/server/service"
)

// maxJobs bounds the jobs that have series in one scrape.
const maxJobs = 1000

// jobCollector is for one scrape, since what it shows depends on the caller's key.
type jobCollector service.JobHealth

func (jobCollector) Describe(chan<- *prometheus.Desc) {}

func (c jobCollector) Collect(out chan<- prometheus.Metric) {
	s := sink(out)
	s.gauge("jobs_omitted", "Jobs in this node's ranges that have no series.", float64(c.Omitted))
	for _, j := range c.Jobs {
		succeededAt := j.LastSuccess().EndedAt.Time().Unix()
		s.gauge("job_last_success_timestamp_seconds", "When the job's latest success ended, or 0.", float64(succeededAt), "name", j.Name)
		s.gauge("job_lateness_seconds", "How long ago the job should have begun, or 0 unless it is late.", j.Lateness.Seconds(), "name", j.Name)
		s.gauge("job_failing", "1 if the job's latest run to end did not succeed.", one(j.Failing()), "name", j.Name)
	}
}
