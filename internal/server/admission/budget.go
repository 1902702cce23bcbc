package admission

import (
	"sync/atomic"

	"github.com/tenure-lease/tenure/internal/server/refusal"
)

// Resource is something that a node can run short of.
type Resource uint8

const (
	// Calls are those to the core, from their admission until their answers are
	// taken. A large one counts as several.
	Calls Resource = iota
	// Waiting is the same, for claims that may wait in line.
	Waiting
	// Requests each have a goroutine. Streams are those that are meant to last.
	Requests
	Streams
	// Memory is the bytes of large requests and answers.
	Memory
	// CPU and Renewals have no budget: they are short when the wait for them is long.
	CPU
	Renewals
	// Watchers have Seats, and Events are paced where they are sent. Only their refusals are counted here.
	Watchers
	Events
	// Refusals are those being held back. Past its budget they go out at once.
	Refusals
	resourceCount
)

var resources = [resourceCount]struct {
	name    string
	refusal error
}{
	Calls:    {"calls", exhausted("too many calls are in flight (--max-calls)")},
	Waiting:  {"waiting", exhausted("too many claims are waiting (--max-waiters)")},
	Requests: {"requests", exhausted("too many requests are open (--max-calls)")},
	Streams:  {"streams", exhausted("too many streams are open (--max-watchers, --max-connections)")},
	Memory:   {"memory", exhausted("too many large requests and answers are under way (the limit is fixed, whatever --max-calls is)")},
	CPU:      {"cpu", exhausted("the node is too busy for this caller's share (the cores are the limit, whatever --max-calls is)")},
	Renewals: {"renewals", exhausted("renewals are waiting too long for this node to take on new leases (lower --max-renewals, or batch them with RenewMany)")},
	Watchers: {"watchers", exhausted("the limit on watchers is reached (--max-watchers), and this key has its share of them")},
	Events:   {"events", exhausted("the node's watchers are asking for more than it can send (the cores are the limit, whatever --max-watchers is), but the cursor is still good")},
	Refusals: {name: "refusals"},
}

func exhausted(why string) error {
	return refusal.Newf(refusal.ResourceExhausted, "%s: try again shortly", why)
}

func (r Resource) String() string { return resources[r].name }

type budget struct {
	limit int64
	used  atomic.Int64
}

// holdings is how much of each budget a key or a party has.
type holdings [resourceCount][laneCount]atomic.Int64

// keyShare is how many times what is left of a budget one key may hold.
const keyShare = 8

// Charge is an amount of a budget. Its zero value is nothing.
type Charge struct {
	party    *Party
	amount   int32
	resource Resource
	lane     Lane
}

// Take charges the party, unless that would be more than its share.
//
// Half of a budget goes to whoever asks. Past that a party may hold only as much
// as it leaves, so the greatest holders are refused first, and there is room for
// one that holds nothing, with no need to know how many parties there are.
func (p *Party) Take(r Resource, lane Lane, amount int) (_ Charge, ok bool) {
	b, n := &p.gate.budgets[r][lane], int64(amount)
	if used := b.used.Load(); used > 0 && used+n > b.limit/2 {
		left := b.limit - used - n
		if p != p.gate.own {
			left -= p.key.held[r][lane].Load()/keyShare + p.held[r][lane].Load() + n
		}
		if left < 0 {
			return Charge{}, false
		}
	}
	return p.force(r, lane, amount), true
}

// force charges for what has been spent already.
func (p *Party) force(r Resource, lane Lane, amount int) Charge {
	c := Charge{p, int32(amount), r, lane}
	c.add(int64(amount))
	return c
}

func (c *Charge) add(n int64) {
	c.party.gate.budgets[c.resource][c.lane].used.Add(n)
	c.party.key.held[c.resource][c.lane].Add(n)
	c.party.held[c.resource][c.lane].Add(n)
}

// Return gives the amount back, and leaves the charge as nothing.
func (c *Charge) Return() {
	if c.party != nil {
		c.add(-int64(c.amount))
		*c = Charge{}
	}
}

// Amount returns how much has been charged.
func (c *Charge) Amount() int { return int(c.amount) }
