package lease

import (
	"fmt"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/clock"
	"github.com/tenure-lease/tenure/internal/core/version"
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
	// From the second version, it remembers spent request ids and expired leases.
	remembers bool
	spent     map[[2]string]bool
	expired   map[string]*modelLease
}

// step is any command, in one shape.
type step struct {
	Kind                   kind
	Name, RequestID, Value string
	Token                  Token
	TTL, Waited, Cooldown  time.Duration
	Slots                  int
	Term                   uint64
	Force                  bool
	Actor                  Actor
}

func (c step) command() Command {
	return map[kind]Command{
		kindClaim:    &Claim{Name: c.Name, RequestID: c.RequestID, TTL: c.TTL, Holder: "holder", Value: c.Value, Slots: c.Slots, Waited: c.Waited, Actor: c.Actor},
		kindRenew:    &Renew{Name: c.Name, Token: c.Token, Actor: c.Actor},
		kindRelease:  &Release{Name: c.Name, Token: c.Token, RequestID: c.RequestID, Note: "note", Cooldown: c.Cooldown, Actor: c.Actor},
		kindExpire:   &Expire{Name: c.Name, Token: c.Token, Term: c.Term},
		kindTakeover: &Takeover{MinToken: c.Token},
		kindRevoke:   &Revoke{Name: c.Name, Token: c.Token, By: "who", Reason: "why", Force: c.Force},
		kindReset:    &Reset{Name: c.Name},
		kindUpgrade:  &Upgrade{To: version.Second},
	}[c.Kind]
}

type modelLease struct {
	token                Token
	requestID, owner     string
	ttl, deadline, began time.Duration
	marked, revoked      bool
}

type modelCooldown struct{ until, released time.Duration }

func newModel() *model {
	return &model{leases: map[string]*modelLease{}, cooldowns: map[string]modelCooldown{}, spent: map[[2]string]bool{}, expired: map[string]*modelLease{}}
}

// apply returns the outcome, and the token of the lease that was granted or renewed.
func (m *model) apply(term uint64, at Stamp, c step) (Outcome, Token) {
	passed, wallPassed := time.Duration(at.Time)-m.now, at.Wall.Sub(m.wall)
	if c.Kind == kindTakeover && m.wall != 0 && wallPassed-passed >= time.Second {
		m.downtime += wallPassed - passed
	}
	m.now, m.wall = time.Duration(at.Time), at.Wall

	if c.Kind == kindUpgrade {
		m.remembers = true
		return OK, 0
	}
	name, l := c.Name, m.leases[c.Name]
	if c.Kind != kindClaim && c.Kind != kindTakeover && c.Kind != kindReset {
		if c.Kind == kindRelease && c.Token == 0 {
			c.Name, l = m.byRequest(c, true, true)
		} else if l != nil && l.token != c.Token {
			l = nil
		}
		if l == nil {
			if c.Kind == kindRelease {
				m.releaseLate(name, c)
			}
			return NotCurrent, 0
		}
		if (c.Kind == kindRenew || c.Kind == kindRelease) && !l.usableBy(c.Actor) {
			return Denied, 0
		}
	}
	switch c.Kind {
	case kindClaim:
		return m.acquire(at, c)
	case kindRenew:
		return m.renew(l)
	case kindRelease:
		m.spend(name, c.RequestID)
		m.spend(name, l.requestID)
		m.coolDown(c.Name, l, c.Cooldown)
		m.end(c.Name, "released")
	case kindExpire:
		if c.Term != term || l.deadline > m.now {
			return NotCurrent, 0
		}
		if m.remembers && !l.revoked {
			m.expired[c.Name] = l
		}
		m.end(c.Name, "expired")
	case kindRevoke:
		if l.revoked = !c.Force; c.Force {
			m.end(c.Name, "forced")
		}
	case kindTakeover:
		m.lastToken = max(m.lastToken, c.Token)
		for _, l := range m.leases {
			if l.marked {
				l.deadline, l.marked = m.now+l.ttl, false
			}
		}
	case kindReset:
		running := m.cooldowns[c.Name].until > m.now+m.downtime
		if delete(m.cooldowns, c.Name); !running {
			return NotCurrent, 0
		}
	}
	return OK, 0
}

func (m *model) spend(name, requestID string) {
	base, _, _ := strings.Cut(name, "#")
	m.spent[[2]string{base, requestID}] = m.remembers && requestID != ""
}

func (m *model) coolDown(name string, l *modelLease, d time.Duration) {
	if d > 0 && !strings.Contains(name, "#") {
		m.cooldowns[name] = modelCooldown{until: l.began + d, released: m.now + m.downtime}
	}
}

func (m *model) releaseLate(name string, c step) {
	m.spend(name, c.RequestID)
	if l := m.expired[name]; l != nil && l.token == c.Token && l.usableBy(c.Actor) {
		m.coolDown(name, l, c.Cooldown)
		delete(m.expired, name)
	}
}

func (l *modelLease) usableBy(a Actor) bool {
	return a.Admin || a.Key == "" || l.owner == "" || l.owner == a.Key
}

func (m *model) byRequest(c step, plain, slots bool) (string, *modelLease) {
	for _, suffix := range []string{"", "#0", "#1", "#2"} {
		l := m.leases[c.Name+suffix]
		wanted := suffix == "" && plain || suffix != "" && slots
		if wanted && l != nil && c.RequestID != "" && l.requestID == c.RequestID && l.usableBy(c.Actor) {
			return c.Name + suffix, l
		}
	}
	return "", nil
}

func (m *model) acquire(at Stamp, c step) (Outcome, Token) {
	if _, l := m.byRequest(c, c.Slots == 0, c.Slots > 0); l != nil {
		return m.renew(l)
	}
	if m.spent[[2]string{c.Name, c.RequestID}] {
		return Spent, 0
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
			delete(m.expired, name)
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
