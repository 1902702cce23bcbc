package sim

import "time"

// longestStraggle is how late a message can be, besides its sender's lag.
const longestStraggle = 3 * sec

// weather is what the network does to every message.
type weather struct {
	// A message takes between latency and twice that, so some overtake others.
	latency time.Duration
	// The chances that it is lost, repeated, or up to longestStraggle late.
	loss, repeat, straggle float64
}

// send calls deliver when a message arrives: once, twice or never.
func (h *host) send(to *host, deliver func()) {
	if h.cut[to] || h.chance(h.weather.loss) {
		return
	}
	h.carry(to, deliver)
	if h.chance(h.weather.repeat) {
		h.carry(to, deliver)
	}
}

func (h *host) carry(to *host, deliver func()) {
	arrival := h.now + h.lag + h.between(h.weather.latency, 2*h.weather.latency)
	if h.chance(h.weather.straggle) {
		arrival += h.between(0, oneOf(h.world, longestStraggle/10, longestStraggle))
	}
	if arrival >= to.asleepUntil {
		h.at(arrival, deliver)
	}
}

func (w *world) hosts() (all []*host) {
	for _, s := range w.servers {
		all = append(all, s.host)
	}
	for _, c := range w.clients {
		all = append(all, c.host)
	}
	return all
}

// mute loses what h sends to another, but not the other way.
func (h *host) mute(to *host) {
	if h != to {
		h.say("cannot reach %s", to.name)
		h.cut[to] = true
	}
}

// isolate cuts h off from every server. Clients still reach a server that is isolated.
func (h *host) isolate() {
	h.say("is cut off from the servers")
	for _, s := range h.servers {
		h.cut[s.host], s.cut[h] = true, true
	}
}

// rejoin undoes isolate.
func (h *host) rejoin() {
	for _, s := range h.servers {
		delete(h.cut, s.host)
		delete(s.cut, h)
	}
}

func (w *world) reconnect() {
	w.log("", "all links work")
	for _, h := range w.hosts() {
		clear(h.cut)
		h.lag = 0
	}
}
