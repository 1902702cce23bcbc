package replica

import (
	"time"

	"github.com/tenure-lease/tenure/internal/core/lease"
)

// Request is what a call asks for: a pointer to one of the types below. It must
// have been validated, since the core trusts it.
//
// Every call is answered with a Reply. A request whose answer is more than that
// has a Result field, which is set if the reply's outcome is OK. Its lists of
// leases and waiters are there only after Call.Complete.
type Request interface {
	// Subject is the name that the request is about. It is empty if the
	// request is about several, or about a range as a whole.
	Subject() string
}

// Acquire asks for a lease. A wait that runs out is answered Held, with no lease
// if the name is being kept for an earlier waiter.
type Acquire struct {
	lease.Claim
	Wait time.Duration
	// KeepPlace says that the caller will call again if the wait runs out.
	KeepPlace bool
}

// These requests are commands as they stand.
type (
	Renew          lease.Renew
	Update         lease.Update
	Release        lease.Release
	Swap           lease.Swap
	Revoke         lease.Revoke
	Reset          lease.Reset
	ForgetJob      lease.ForgetJob
	Register       lease.Register
	ShortenHoldOff lease.ShortenHoldOff
)

// RenewMany renews leases of one range.
type RenewMany struct {
	Renewals []Renewal
	Actor    lease.Actor
	// IgnoresNotices says that the caller counts on the TTLs that it claimed.
	IgnoresNotices bool
	// Notices is part of the answer, in order of index.
	Notices []Notice
}

// Notice is what there is to say of one lease of a RenewMany, beyond its outcome.
type Notice struct {
	Index int
	// TTL is what the renewal gave, if an update has ever changed the lease's.
	TTL time.Duration
	// Yield and Revocation are as in Reply.
	Yield      bool
	Revocation *lease.Revocation
}

// Renewal is one lease of a RenewMany. Its outcome is set if the call's own is OK.
type Renewal struct {
	Name    string
	Token   lease.Token
	Outcome lease.Outcome
}

// Consistency is how fresh a read must be.
type Consistency uint8

// The consistencies. A node whose leader lease is off or not valid serves the
// default by a round trip.
const (
	ByLease Consistency = iota
	ByIndex
	Stale
)

// Check asks whether a token holds a name.
type Check struct {
	Name        string
	Token       lease.Token
	Consistency Consistency
}

// Get reads a name. Its lease and its cooldown are in the reply.
type Get struct {
	Name        string
	Consistency Consistency
	// Watching says that a Poll will follow, so the leader must record changes.
	Watching bool
	Result   GetResult
}

// GetResult is the rest of what there is to a name.
type GetResult struct {
	Readers []LeaseStatus
	Slots   []LeaseStatus
	Waiters []Waiter
	Cursor  Cursor
}

// Waiter is a claim in line.
type Waiter struct {
	Holder   string
	Waited   time.Duration
	Shared   bool
	Priority lease.Priority
	Slots    int
}

// List reads a page of a range's leases, in order of position.
type List struct {
	Prefix, After string
	Limit         int
	Consistency   Consistency
	// Watching is as in Get.
	Watching bool
	Result   ListResult
}

// ListResult is a page of leases.
type ListResult struct {
	Leases []LeaseStatus
	More   bool
	Cursor Cursor
	// Applied is the log index at the read.
	Applied uint64
}

// Jobs reads the job that has a name, or else a page of a range's jobs.
type Jobs struct {
	Name, Prefix, After string
	Limit               int
	Result              JobsResult
}

// JobsResult is a page of jobs, in order of name.
type JobsResult struct {
	Jobs []*lease.Job
	More bool
}

// Poll asks what has happened since a cursor, to a name and its slots or else
// under a prefix. It is answered as soon as anything has, or when its wait runs out.
type Poll struct {
	Name, Prefix string
	Cursor       Cursor
	Wait         time.Duration
	Result       PollResult
}

// PollResult is some changes, and the cursor that follows them.
type PollResult struct {
	Changes []Change
	Cursor  Cursor
	// Missed says that the changes since the poll's cursor are no longer known.
	Missed bool
}

// Cursor is a position in the changes that one leader has made.
type Cursor struct{ Term, Seq uint64 }

// Change is a grant, an update, a revocation or an end.
type Change struct {
	// Seq is greater than that of any cursor read before the change.
	Seq    uint64
	Effect lease.Effect
	End    lease.End
	// ReadersRemain says that the name is still held after an end.
	ReadersRemain bool
	LeaseStatus
}

// History begins a read of a name's history. It is answered only once this
// node's disk has every tenure that had ended.
type History struct {
	Name   string
	Result HistoryResult
}

// HistoryResult is what the disk does not have of a name's history.
type HistoryResult struct {
	// Lasting is the leases on the name, and those on its slots.
	Lasting []*lease.Lease
	// Ended is how many tenures the range's history had at the read.
	Ended uint64
}

// Freeze asks any node for an image of its table. It is answered once the disk
// has the image's history, or with Behind if the node has not applied that far.
type Freeze struct {
	Applied uint64
	// TableOnly answers without waiting for history to reach the disk.
	TableOnly bool
	Result    FreezeResult
}

// FreezeResult is a table as of a log index.
type FreezeResult struct {
	Image   *lease.Image
	Applied uint64
}

func (r *Acquire) Subject() string      { return r.Name }
func (r *Renew) Subject() string        { return r.Name }
func (r *Update) Subject() string       { return r.Name }
func (r *Release) Subject() string      { return r.Name }
func (r *Swap) Subject() string         { return r.Name }
func (r *Revoke) Subject() string       { return r.Name }
func (r *Reset) Subject() string        { return r.Name }
func (r *ForgetJob) Subject() string    { return r.Name }
func (r *Jobs) Subject() string         { return r.Name }
func (r *Check) Subject() string        { return r.Name }
func (r *Get) Subject() string          { return r.Name }
func (r *Poll) Subject() string         { return r.Name }
func (r *History) Subject() string      { return r.Name }
func (*RenewMany) Subject() string      { return "" }
func (*List) Subject() string           { return "" }
func (*Freeze) Subject() string         { return "" }
func (*Register) Subject() string       { return "" }
func (*ShortenHoldOff) Subject() string { return "" }

// CommandOf returns the one command that a request may put in the log, or nil.
// The two share their memory.
func CommandOf(r Request) lease.Command {
	switch r := r.(type) {
	case *Acquire:
		return &r.Claim
	case *Renew:
		return (*lease.Renew)(r)
	case *Update:
		return (*lease.Update)(r)
	case *Release:
		return (*lease.Release)(r)
	case *Swap:
		return (*lease.Swap)(r)
	case *Revoke:
		return (*lease.Revoke)(r)
	case *Reset:
		return (*lease.Reset)(r)
	case *ForgetJob:
		return (*lease.ForgetJob)(r)
	case *Register:
		return (*lease.Register)(r)
	case *ShortenHoldOff:
		return (*lease.ShortenHoldOff)(r)
	default:
		return nil
	}
}

// ConsistencyOf returns how fresh the answer to a request must be.
func ConsistencyOf(r Request) Consistency {
	switch r := r.(type) {
	case *Check:
		return r.Consistency
	case *Get:
		return r.Consistency
	case *List:
		return r.Consistency
	default:
		return ByLease
	}
}

// WaitOf returns how long a request is willing to wait for something to happen.
func WaitOf(r Request) time.Duration {
	switch r := r.(type) {
	case *Acquire:
		return r.Wait
	case *Poll:
		return r.Wait
	default:
		return 0
	}
}
