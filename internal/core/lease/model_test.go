package lease

import (
	"fmt"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
)

// model is the table as the rules are told, with no thought for speed: it keeps
// real marks and deadlines, and visits every lease at a takeover.
type model struct {
	now, downtime time.Duration
	wall          clock.Wall
	lastToken     Token
	leases        map[string]*modelLease
	cooldowns     map[string]modelCooldown
	history       []string
}

type modelLease struct {
	token                Token
	requestID, owner     string
	ttl, deadline, began time.Duration
	marked, revoked      bool
}

type modelCooldown struct{ until, released time.Duration }

func newModel() *model {
	return &model{leases: map[string]*modelLease{}, cooldowns: map[string]modelCooldown{}}
}

// apply returns the outcome, and the token of the lease that was granted or renewed.
func (m *model) apply(term uint64, at Stamp, c Command) (Outcome, Token) {
	passed, wallPassed := time.Duration(at.Time)-m.now, at.Wall.Sub(m.wall)
	if c.Kind == Takeover && m.wall != 0 && wallPassed-passed >= time.Second {
		m.downtime += wallPassed - passed
	}
	m.now, m.wall = time.Duration(at.Time), at.Wall

	l := m.leases[c.Name]
	if c.Kind != Acquire && c.Kind != Takeover && c.Kind != Reset {
		if c.Kind == Release && c.Token == 0 {
			c.Name, l = m.byRequest(c, true, true)
		} else if l != nil && l.token != c.Token {
			l = nil
		}
		if l == nil {
			return NotCurrent, 0
		}
		if (c.Kind == Renew || c.Kind == Release) && !l.usableBy(c.Actor) {
			return Denied, 0
		}
	}
	switch c.Kind {
	case Acquire:
		return m.acquire(at, c)
	case Renew:
		return m.renew(l)
	case Release:
		if c.Cooldown > 0 && !strings.Contains(c.Name, "#") {
			m.cooldowns[c.Name] = modelCooldown{until: l.began + c.Cooldown, released: m.now + m.downtime}
		}
		m.end(c.Name, "released")
	case Expire:
		if c.Term != term || l.deadline > m.now {
			return NotCurrent, 0
		}
		m.end(c.Name, "expired")
	case Revoke:
		if l.revoked = !c.Force; c.Force {
			m.end(c.Name, "forced")
		}
	case Takeover:
		m.lastToken = max(m.lastToken, c.Token)
		for _, l := range m.leases {
			if l.marked {
				l.deadline, l.marked = m.now+l.ttl, false
			}
		}
	case Reset:
		running := m.cooldowns[c.Name].until > m.now+m.downtime
		if delete(m.cooldowns, c.Name); !running {
			return NotCurrent, 0
		}
	}
	return OK, 0
}

func (l *modelLease) usableBy(a Actor) bool {
	return a.Admin || a.Key == "" || l.owner == "" || l.owner == a.Key
}

func (m *model) byRequest(c Command, plain, slots bool) (string, *modelLease) {
	for _, suffix := range []string{"", "#0", "#1", "#2"} {
		l := m.leases[c.Name+suffix]
		wanted := suffix == "" && plain || suffix != "" && slots
		if wanted && l != nil && c.RequestID != "" && l.requestID == c.RequestID && l.usableBy(c.Actor) {
			return c.Name + suffix, l
		}
	}
	return "", nil
}

func (m *model) acquire(at Stamp, c Command) (Outcome, Token) {
	if _, l := m.byRequest(c, c.Slots == 0, c.Slots > 0); l != nil {
		return m.renew(l)
	}
	candidates := []string{c.Name}
	if c.Slots > 0 {
		candidates = nil
		for i := range c.Slots {
			candidates = append(candidates, fmt.Sprintf("%s#%d", c.Name, i))
		}
	} else if cd, ok := m.cooldowns[c.Name]; ok {
		if now := m.now + m.downtime; now < cd.until || c.Waited > 0 && now-c.Waited <= cd.released {
			return InCooldown, 0
		}
	}
	for _, name := range candidates {
		if m.leases[name] == nil {
			m.lastToken = max(m.lastToken+1, Token(at.HLC))
			m.leases[name] = &modelLease{token: m.lastToken, requestID: c.RequestID, owner: c.Actor.Key, ttl: c.TTL, began: m.now + m.downtime}
			return m.renew(m.leases[name])
		}
	}
	return Held, 0
}

func (m *model) renew(l *modelLease) (Outcome, Token) {
	if l.revoked {
		return Revoked, 0
	}
	l.deadline, l.marked = m.now+l.ttl, l.ttl <= time.Minute
	return OK, l.token
}

func (m *model) end(name, why string) {
	l := m.leases[name]
	if l.revoked {
		why = "revoked"
	}
	m.history = append(m.history, fmt.Sprint(name, " ", l.token, " ", why))
	delete(m.leases, name)
}
