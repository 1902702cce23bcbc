//go:build linux

package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tenure-lease/tenure"
)

// goDriver is the driver of the Go client.
type goDriver struct {
	client *tenure.Client
	mu     sync.Mutex // for the output
}

// goWork is the work of a hold or a lead.
type goWork struct {
	lease  atomic.Pointer[tenure.Lease]
	finish chan error
}

func runGoDriver() {
	client, err := tenure.New(tenure.Config{
		Endpoints: strings.Split(os.Getenv("TENURE_ENDPOINTS"), ","),
		Files:     tenure.Files{Key: os.Getenv("TENURE_KEY_FILE"), TLSCA: os.Getenv("TENURE_TLS_CA")},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	d, ctx, works := &goDriver{client: client}, context.Background(), map[int]*goWork{}
	d.print(event{Event: "ready"}, nil)
	for input := json.NewDecoder(os.Stdin); ; {
		var c command
		if input.Decode(&c) != nil {
			return
		}
		switch w := works[c.ID]; c.Op {
		case "hold", "lead":
			w = &goWork{finish: make(chan error, 1)}
			works[c.ID] = w
			go func() { d.print(event{ID: c.ID, Event: "done"}, d.hold(ctx, c, w)) }()
		case "ask":
			d.print(stateOf(c.ID, w.lease.Load()), nil)
		case "update":
			change := tenure.Change{Value: c.Value, TTL: c.TTL.duration()}
			go func() { d.print(event{ID: c.ID, Event: "updated"}, w.lease.Load().Update(ctx, change)) }()
		case "finish":
			if c.Failed {
				w.finish <- errors.New("the work failed")
			}
			close(w.finish)
		default:
			go func() { d.print(d.read(ctx, c)) }()
		}
	}
}

func (d *goDriver) hold(ctx context.Context, c command, w *goWork) error {
	claim := tenure.Claim{
		Name: c.Name, TTL: c.TTL.duration(), Holder: c.Holder, Slots: c.Slots,
		Shared: c.Shared, Priority: c.Priority, Cooldown: c.Cooldown.duration(),
	}
	if c.Value != nil {
		claim.Value = *c.Value
	}
	if c.Schedule != "" {
		claim.Schedule = &tenure.Schedule{Expression: c.Schedule}
	}
	call := d.client.Hold
	switch {
	case c.Op == "lead":
		call = d.client.Lead
	case c.Wait != nil && *c.Wait == 0:
		call = d.client.TryHold
	case c.Wait != nil:
		claim.MaxWait = c.Wait.duration()
	}
	return call(ctx, claim, func(ctx context.Context, lease *tenure.Lease) error {
		w.lease.Store(lease)
		d.print(event{ID: c.ID, Event: "held", Name: lease.Name(), Token: lease.Token()}, nil)
		select {
		case err := <-w.finish:
			return err
		case <-ctx.Done():
			d.print(event{ID: c.ID, Event: "lost"}, nil)
		}
		if c.Op == "lead" {
			return nil
		}
		return <-w.finish
	})
}

func stateOf(id int, lease *tenure.Lease) event {
	left := lease.Remaining()
	state := event{ID: id, Event: "state", Remaining: ms(left), Lost: left == 0 || lease.Err() != nil}
	select {
	case <-lease.YieldRequested():
		state.YieldRequested = true
	default:
	}
	return state
}

func (d *goDriver) read(ctx context.Context, c command) (event, error) {
	done := event{ID: c.ID, Event: "done"}
	switch c.Op {
	case "get":
		status, err := d.client.Get(ctx, c.Name)
		if l := status.Lease; l != nil {
			done.Token, done.Holder, done.Value = l.Token, l.Holder, l.Value
		}
		return done, err
	case "list":
		for info, err := range d.client.List(ctx, c.Prefix) {
			if err != nil {
				return done, err
			}
			done.Names = append(done.Names, info.Name)
		}
	case "watch":
		for change, err := range d.client.WatchPrefix(ctx, c.Prefix) {
			if err != nil {
				return done, err
			}
			d.print(event{ID: c.ID, Event: "change", Kind: string(change.Kind), Name: change.Name}, nil)
		}
	}
	return done, nil
}

var goErrors = map[string]error{
	"held": tenure.ErrHeld, "cooldown": tenure.ErrCooldown, "settled": tenure.ErrSettled, "lost": tenure.ErrLost,
	"unavailable": tenure.ErrUnavailable, "invalid": tenure.ErrInvalid, "denied": tenure.ErrDenied,
}

func (d *goDriver) print(e event, err error) {
	if err != nil {
		e.Error, e.Message = "failed", err.Error()
		for word, kind := range goErrors {
			if errors.Is(err, kind) {
				e.Error = word
			}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(e); err != nil {
		log.Fatal(err)
	}
}
