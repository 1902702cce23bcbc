// Command example is a controller-runtime manager that elects its leader through Tenure.
// Run two copies, and stop the one that leads.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"strings"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/tenure-lease/tenure"
	"github.com/tenure-lease/tenure/contrib/kubernetes/tenurelock"
)

func main() {
	endpoints := flag.String("endpoints", "127.0.0.1:7420", "Tenure's nodes, with commas between")
	identity := flag.String("identity", "", "this candidate's name (default: the host's)")
	flag.Parse()
	ctrllog.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(signals.SetupSignalHandler(), strings.Split(*endpoints, ","), *identity); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, endpoints []string, identity string) error {
	cluster, err := config.GetConfig()
	if err != nil {
		return err
	}
	client, err := tenure.New(tenure.Config{Endpoints: endpoints})
	if err != nil {
		return err
	}
	defer client.Close()
	lock, err := tenurelock.New(client, tenurelock.Config{Name: "example-operator", Identity: identity})
	if err != nil {
		return err
	}
	mgr, err := manager.New(cluster, manager.Options{
		LeaderElection:                      true,
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
		Metrics:                             metrics.Options{BindAddress: "0"}, // So that two can run on one host.
	})
	if err != nil {
		return err
	}
	// Like a controller, it runs only on the leader.
	if err := mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return lead(ctx, lock) })); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func lead(ctx context.Context, lock *tenurelock.Lock) error {
	token, err := lock.Token(ctx)
	if err != nil {
		return err
	}
	fmt.Println("leading with token", token)
	select {
	case <-ctx.Done():
		return nil
	case <-lock.Done():
		return errors.New("the lease is lost") // An error stops the manager.
	}
}
