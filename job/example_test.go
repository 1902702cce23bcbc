package job_test

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/job"
)

func ExampleRun() {
	client, err := tenure.New(tenure.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	nightly := job.Job{Name: "report", Schedule: "0 3 * * *", TimeZone: "Europe/Paris", Retries: new(2), Drain: true}
	err = job.Run(ctx, client, nightly, func(_ context.Context, lease *tenure.Lease) error {
		log.Print("writing the report for ", lease.ScheduledAt())
		return nil
	})
	log.Print(err)
}
