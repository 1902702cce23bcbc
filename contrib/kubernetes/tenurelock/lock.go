// Package tenurelock lets client-go's leaderelection, and so controller-runtime's
// manager, elect a leader through Tenure.
//
// The leader is whoever holds a Tenure lease. The candidates' clocks and identities
// decide nothing.
package tenurelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/tenure-lease/tenure"
)

// stoppedLeading is the event that an elector records once it has stopped renewing.
const stoppedLeading = "stopped leading"

var errNotLeading = fmt.Errorf("%w: this candidate does not lead", tenure.ErrLost)

// Config names an election, and a candidate in it.
type Config struct {
	// Name is the lease's name, the same for every candidate.
	Name string
	// Identity is shown as the lease's holder. The default is the host's name, which in a
	// pod is the pod's. Candidates that have the same one still never lead together.
	Identity string
}

// Lock is one candidate's lock. It serves one elector at a time, which must call it
// directly: it learns the elector's timing from the deadlines of those calls.
type Lock struct {
	client *tenure.Client
	claim  tenure.Claim
	// term outlasts its lease, until the elector has stopped leading. Otherwise an elector
	// that woke from a pause would take a free name for a renewal, and never learn that
	// another had led meanwhile.
	term atomic.Pointer[term]
}

var _ resourcelock.Interface = (*Lock)(nil)

// New returns a lock that uses client, which must stay open while the elector runs.
// It calls no server, so the only error for a bad cfg is [tenure.ErrInvalid].
func New(client *tenure.Client, cfg Config) (*Lock, error) {
	if client == nil {
		return nil, fmt.Errorf("%w: the client is nil: make one with tenure.New", tenure.ErrInvalid)
	}
	if cfg.Identity == "" {
		var err error
		if cfg.Identity, err = os.Hostname(); err != nil {
			return nil, fmt.Errorf("give an identity, since the host's name is unknown: %w", err)
		}
	}
	claim := tenure.Claim{Name: cfg.Name, Holder: cfg.Identity, TTL: time.Minute}
	// A claim is checked before its context is. An elector would retry a bad one for ever.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	if _, err := client.TryAcquire(ended, claim); errors.Is(err, tenure.ErrInvalid) {
		return nil, err
	}
	return &Lock{client: client, claim: claim}, nil
}

// Token returns the leader's fencing token, or [tenure.ErrLost] if this candidate does not
// lead. ctx must be the one given to OnStartedLeading, or to a runnable or reconciler.
// Once that has ended the result is its error, so that work which is left over from one
// term never gets the next one's token.
func (l *Lock) Token(ctx context.Context) (tenure.Token, error) {
	t := l.term.Load()
	if err := ctx.Err(); err != nil { // After the load, since a new term may begin at any time.
		return 0, err
	}
	if t == nil {
		return 0, errNotLeading
	}
	if err := t.err(); err != nil {
		return 0, err
	}
	return t.lease.Token(), nil
}

// Done returns a channel that is closed when the present term's lease has ended, or is
// closed already if this candidate does not lead. After a pause or a forced revoke that
// is sooner than the elector stops, which first uses up its RenewDeadline.
func (l *Lock) Done() <-chan struct{} {
	if t := l.term.Load(); t != nil {
		return t.lease.Context().Done()
	}
	closed := make(chan struct{})
	close(closed)
	return closed
}

// Get is for the elector. It tells who leads.
func (l *Lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	// The elector tries to take over from a record whose bytes have stayed the same for its
	// duration. Expiry is Tenure's to decide, so they never do.
	raw := time.Now().AppendFormat(nil, time.RFC3339Nano)
	// A leader asks no server. With ReleaseOnCancel, an elector that has failed to renew
	// comes here before it stops its work, and must not be kept waiting.
	if t := l.term.Load(); t != nil && t.err() != nil {
		return new(resourcelock.LeaderElectionRecord), raw, nil
	} else if t != nil {
		return new(t.record), raw, nil
	}
	status, err := l.client.Get(ctx, l.claim.Name)
	if err != nil {
		return nil, nil, err
	}
	if status.Lease == nil {
		return nil, nil, apierrors.NewNotFound(schema.GroupResource{Group: "tenure", Resource: "leases"}, l.claim.Name)
	}
	return l.recordOfAnother(status.Lease), raw, nil
}

func (l *Lock) recordOfAnother(held *tenure.Info) *resourcelock.LeaderElectionRecord {
	holder := held.Holder
	if holder == l.Identity() || holder == "" { // The elector would take these for itself, and for nobody.
		holder = fmt.Sprintf("%s (token %d)", holder, held.Token)
	}
	return &resourcelock.LeaderElectionRecord{
		HolderIdentity:       holder,
		LeaseDurationSeconds: int((held.TTL + time.Second - 1) / time.Second),
		AcquireTime:          metav1.NewTime(held.AcquiredAt),
		RenewTime:            metav1.NewTime(time.Now().Add(held.Remaining - held.TTL)),
	}
}

// Create is for the elector. It takes the lease if that is free.
func (l *Lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	t, err := beginTerm(ctx, l.client, l.claim, record)
	if err == nil && !l.term.CompareAndSwap(nil, t) {
		return errors.Join(errShared, t.release(ctx))
	}
	return err
}

// Update is for the elector. It takes, keeps or releases the lease.
func (l *Lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	switch t, releasing := l.term.Load(), record.HolderIdentity == ""; {
	case t == nil && releasing:
		return nil
	case t == nil:
		return l.Create(ctx, record)
	case releasing:
		return t.release(ctx)
	default:
		return t.renew(ctx)
	}
}

// RecordEvent is for the elector. It makes no Kubernetes event, since Tenure keeps a history.
func (l *Lock) RecordEvent(event string) {
	if event != stoppedLeading {
		return
	}
	if t := l.term.Swap(nil); t != nil {
		t.abandon()
	}
}

// Identity returns this candidate's.
func (l *Lock) Identity() string { return l.claim.Holder }

// Describe names the lock in the elector's log.
func (l *Lock) Describe() string { return "tenure:" + l.claim.Name }
