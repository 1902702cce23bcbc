package sim

import (
	"reflect"
	"slices"
	"time"

	"github.com/tenure-lease/tenure/internal/core/replica"
)

// electionWait is how long a node sits on a call while it knows of no leader.
const electionWait = 80 * ms

// client is a process that calls the cluster.
type client struct {
	*host
	// routes has the server to try next for each range.
	routes map[int]*server
	// batches says that it renews with RenewMany.
	batches bool
	holding []*claim
	dead    bool
}

func (w *world) newClient(name string) *client {
	c := &client{host: w.newHost(name), routes: map[int]*server{}}
	w.clients = append(w.clients, c)
	return c
}

// kill ends the client without closing its connections.
func (c *client) kill() {
	c.say("dies")
	c.dead = true
}

func (c *client) run(do func()) {
	c.whenRunning(func() {
		if !c.dead {
			do()
		}
	})
}

func (c *client) later(d time.Duration, do func()) { c.after(d, func() { c.run(do) }) }

// request is a call as its client sees it. The network may make several exchanges of it.
type request struct {
	client    *client
	to        *server
	rangeID   int
	exchanges []*exchange
	answered  bool
}

// call sends a call to the server that the client takes for the leader. done is
// called once at most.
func (c *client) call(call replica.Call, done func(*replica.Call)) *request {
	if !slices.Contains(c.servers, c.routes[call.Range]) {
		c.routes[call.Range] = oneOf(c.world, c.servers...)
	}
	return c.callAt(c.routes[call.Range], call, done)
}

func (c *client) callAt(to *server, call replica.Call, done func(*replica.Call)) *request {
	r := &request{client: c, to: to, rangeID: call.Range}
	reply := func(answer *replica.Call) {
		var wait time.Duration
		if answer.Reply.Outcome == replica.NotLeader && answer.Reply.Leader == 0 && to.up() {
			wait = electionWait
		}
		to.send(c.host, func() { c.later(wait, func() { r.take(answer, done) }) })
	}
	c.send(to.host, func() { r.exchanges = append(r.exchanges, to.serve(c.name, copyOf(call), reply)) })
	if c.onCall != nil {
		c.onCall(func() {
			c.reached["CallsRepeatedLate"]++
			c.likelyLeader(call.Range).serve(c.name, copyOf(call), func(*replica.Call) {})
		})
	}
	return r
}

// copyOf is a call as it comes off the network: the core writes in its request.
func copyOf(call replica.Call) replica.Call {
	original := reflect.ValueOf(call.Request).Elem()
	request := reflect.New(original.Type())
	request.Elem().Set(original)
	call.Request = request.Interface().(replica.Request)
	if many, ok := call.Request.(*replica.RenewMany); ok {
		many.Renewals = slices.Clone(many.Renewals)
	}
	return call
}

func (r *request) take(answer *replica.Call, done func(*replica.Call)) {
	if r.answered {
		return
	}
	if answer.Reply.Outcome == replica.NotLeader {
		r.moveOn()
		if leader := r.client.server(answer.Reply.Leader); leader != nil {
			r.client.routes[r.rangeID] = leader
		}
	}
	r.answered = true
	done(answer)
}

// moveOn makes the client try another server, unless it has already.
func (r *request) moveOn() {
	if c := r.client; !r.answered && c.routes[r.rangeID] == r.to {
		c.routes[r.rangeID] = c.servers[(slices.Index(c.servers, r.to)+1)%len(c.servers)]
	}
}

// hangUp tells the server that nobody waits for the answer any more.
func (r *request) hangUp() {
	if !r.answered {
		r.client.send(r.to.host, func() {
			for _, x := range r.exchanges {
				r.to.cancel(x)
			}
		})
	}
}
