package tenure_test

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/tenure-lease/tenure"
)

var (
	ctx    = context.Background()
	client *tenure.Client
)

func settle(context.Context, tenure.Token) error { return nil }

func Example() {
	client, err := tenure.New(tenure.Config{Endpoints: []string{"127.0.0.1:7420"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	err = client.Hold(ctx, tenure.Claim{Name: "billing", TTL: 10 * time.Second},
		func(ctx context.Context, l *tenure.Lease) error { return settle(ctx, l.Token()) })
	if errors.Is(err, tenure.ErrLost) {
		log.Print("the work was interrupted, and another may have taken over")
	}
}

// Every host runs this at midnight, and the job is done once.
func ExampleClient_TryHold() {
	err := client.TryHold(ctx, tenure.Claim{Name: "nightly", TTL: 30 * time.Second, Cooldown: 23 * time.Hour},
		func(ctx context.Context, l *tenure.Lease) error { return settle(ctx, l.Token()) })
	if errors.Is(err, tenure.ErrHeld) || errors.Is(err, tenure.ErrCooldown) {
		log.Printf("skipped: %v", err)
	} else if err != nil {
		log.Printf("failed: %v", err)
	}
}

// At most four exports run at once.
func ExampleClient_Acquire() {
	lease, err := client.Acquire(ctx, tenure.Claim{Name: "exports", TTL: 10 * time.Second, Slots: 4})
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("holding %s", lease.Name())
	err = settle(lease.Context(), lease.Token())
	if err := errors.Join(err, lease.Release(ctx)); err != nil {
		log.Print(err)
	}
}

func ExampleClient_Lead() {
	claim := tenure.Claim{Name: "scheduler", TTL: 10 * time.Second, Value: "host-a:8080"}
	err := client.Lead(ctx, claim, func(ctx context.Context, l *tenure.Lease) error {
		log.Printf("in charge with token %d", l.Token())
		<-ctx.Done()
		return nil
	})
	log.Print(err)
}

// The leader publishes its address only once it can serve.
func ExampleLease_Update() {
	err := client.Lead(ctx, tenure.Claim{Name: "scheduler", TTL: 10 * time.Second}, func(ctx context.Context, l *tenure.Lease) error {
		if err := l.Update(ctx, tenure.Change{Value: new("host-a:8080")}); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	})
	log.Print(err)
}

func ExampleClient_Follow() {
	scheduler, err := client.Follow(ctx, "scheduler")
	if err != nil {
		log.Fatal(err)
	}
	defer scheduler.Close()
	if leader, err := scheduler.Await(ctx); err == nil {
		log.Printf("sending the request to %s", leader.Value)
	}
}

// A transfer the other way, at the same moment, cannot deadlock with this one.
func ExampleClient_HoldAll() {
	claims := []tenure.Claim{{Name: "accounts/7", TTL: 10 * time.Second}, {Name: "accounts/3", TTL: 10 * time.Second}}
	err := client.HoldAll(ctx, claims, func(ctx context.Context, leases []*tenure.Lease) error {
		return errors.Join(settle(ctx, leases[0].Token()), settle(ctx, leases[1].Token()))
	})
	if lost, ok := errors.AsType[*tenure.LostError](err); ok {
		log.Printf("%s was lost: %s", lost.Name, lost.Reason)
	}
}

// A watcher hears of each address that an elected process publishes.
func ExampleClient_Watch() {
	for event, err := range client.Watch(ctx, "scheduler") {
		switch {
		case err != nil:
			log.Print(err)
		case event.Lease != nil:
			log.Printf("the scheduler is at %s", event.Lease.Value)
		case event.Kind == tenure.EventPresent || event.Kind == tenure.EventVacant:
			log.Print("there is no scheduler")
		}
	}
}

func ExampleClient_List() {
	for lease, err := range client.List(ctx, "jobs/", tenure.ReadStale) {
		if err != nil {
			log.Fatal(err)
		}
		log.Printf("%s is held by %s", lease.Name, lease.Holder)
	}
}
