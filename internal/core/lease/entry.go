package lease

import (
	"fmt"
	"math"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// kind begins a stored command. The values never change.
type kind uint8

const (
	kindClaim          kind = 1
	kindRenew          kind = 2
	kindRelease        kind = 3
	kindExpire         kind = 4
	kindTakeover       kind = 5
	kindRevoke         kind = 6
	kindReset          kind = 7
	kindRegister       kind = 8
	kindUpgrade        kind = 9
	kindShortenHoldOff kind = 10
	kindUpdate         kind = 11
	kindForgetJob      kind = 12
	kindSwap           kind = 13
)

func (*Claim) kind() kind          { return kindClaim }
func (*Renew) kind() kind          { return kindRenew }
func (*Release) kind() kind        { return kindRelease }
func (*Expire) kind() kind         { return kindExpire }
func (*Takeover) kind() kind       { return kindTakeover }
func (*Revoke) kind() kind         { return kindRevoke }
func (*Reset) kind() kind          { return kindReset }
func (*Register) kind() kind       { return kindRegister }
func (*Upgrade) kind() kind        { return kindUpgrade }
func (*ShortenHoldOff) kind() kind { return kindShortenHoldOff }
func (*Update) kind() kind         { return kindUpdate }
func (*ForgetJob) kind() kind      { return kindForgetJob }
func (*Swap) kind() kind           { return kindSwap }

// newCommand returns an empty command, or nil if the kind is unknown.
func (e *Entry) newCommand(k kind) Command {
	switch k {
	case kindClaim:
		return grow(&e.claims)
	case kindRenew:
		return grow(&e.renewals)
	case kindRelease:
		return grow(&e.releases)
	case kindExpire:
		return grow(&e.expiries)
	case kindTakeover:
		return new(Takeover)
	case kindRevoke:
		return new(Revoke)
	case kindReset:
		return new(Reset)
	case kindRegister:
		return new(Register)
	case kindUpgrade:
		return new(Upgrade)
	case kindShortenHoldOff:
		return new(ShortenHoldOff)
	case kindUpdate:
		return new(Update)
	case kindForgetJob:
		return new(ForgetJob)
	case kindSwap:
		return new(Swap)
	default:
		return nil
	}
}

func grow[T any](list *[]T) *T {
	*list = append(*list, *new(T))
	return &(*list)[len(*list)-1]
}

// command describes each kind's stored fields. A new field is one more call of
// added, at the end of its case. A new kind has only added fields, after its head if it has a name.
func (x *codec) command(c Command) {
	switch c := c.(type) {
	case *Claim:
		x.head(&c.Name, new(Token), &c.Actor, new(bool))
		x.text(&c.RequestID)
		x.text(&c.Holder)
		x.text(&c.Value)
		x.duration(&c.TTL)
		number(x, &c.Slots, valid.MaxSlots)
		x.duration(&c.Waited)
		x.addedFlag(1, version.Second, &c.Shared)
		addedSigned(x, 2, version.Second, &c.Priority)
		x.scheduled(&c.Scheduled)
	case *Renew:
		x.head(&c.Name, &c.Token, &c.Actor, new(bool))
	case *Release:
		x.head(&c.Name, &c.Token, &c.Actor, new(bool))
		x.text(&c.RequestID)
		x.text(&c.Note)
		x.duration(&c.Cooldown)
		added(x, 1, version.Second, &c.Work, uint64(Failed))
	case *Expire:
		x.head(&c.Name, &c.Token, new(Actor), new(bool))
		x.count(&c.Term)
	case *Takeover:
		x.head(new(string), &c.MinToken, new(Actor), new(bool))
	case *Revoke:
		x.head(&c.Name, &c.Token, new(Actor), &c.Force)
		x.text(&c.By)
		x.text(&c.Reason)
	case *Reset:
		x.head(&c.Name, new(Token), new(Actor), new(bool))
	case *Register:
		x.head(new(string), new(Token), new(Actor), new(bool))
		asJSON(x, &c.Change)
		if c.Change != nil && c.Change.RotateKey != nil {
			x.needs = max(x.needs, version.Second)
		}
		added(x, 1, version.Second, &c.JoinerKnows, math.MaxUint32)
	case *Upgrade:
		added(x, 1, version.Second, &c.To, math.MaxUint32)
		added(x, 2, version.Second, &c.Revision, maxTime)
	case *ShortenHoldOff:
		x.needs = max(x.needs, version.Second)
		added(x, 1, version.Second, &c.Within, maxTime/2)
	case *Update:
		x.needs = max(x.needs, version.Second)
		x.head(&c.Name, &c.Token, &c.Actor, new(bool))
		added(x, 1, version.Second, &c.Revision, valid.MaxToken)
		added(x, 2, version.Second, &c.TTL, maxTime/2)
		x.addedFlag(3, version.Second, &c.SetValue)
		x.addedText(4, version.Second, &c.Value)
	case *ForgetJob:
		x.needs = max(x.needs, version.Second)
		x.head(&c.Name, new(Token), new(Actor), new(bool))
	case *Swap:
		x.needs = max(x.needs, version.Third)
		x.head(&c.Name, new(Token), &c.Actor, new(bool))
		x.addedText(1, version.Third, &c.RequestID)
		added(x, 2, version.Third, &c.Expected.Token, valid.MaxToken)
		added(x, 3, version.Third, &c.Expected.Revision, maxTime)
		x.addedFlag(4, version.Third, &c.Delete)
		x.addedText(5, version.Third, &c.Holder)
		x.addedText(6, version.Third, &c.Value)
		added(x, 7, version.Third, &c.TTL, maxTime/2)
	}
	x.endRecord()
}

const (
	flagForce = 1 << iota
	flagAdmin
	allFlags = 1<<iota - 1
)

// head is the fields that all kinds of the first version have, used or not.
func (x *codec) head(name *string, token *Token, actor *Actor, force *bool) {
	var flags uint8
	if *force {
		flags |= flagForce
	}
	if actor.Admin {
		flags |= flagAdmin
	}
	if number(x, &flags, allFlags); x.reading {
		*force, actor.Admin = flags&flagForce != 0, flags&flagAdmin != 0
	}
	x.token(token)
	x.text(name)
	x.text(&actor.Key)
}

// AppendStamp begins a log entry.
func AppendStamp(data []byte, s Stamp) []byte {
	x := codec{out: data}
	x.stamp(&s)
	return x.out
}

// AppendCommand adds a command to a log entry.
func AppendCommand(data []byte, c Command) []byte {
	x := codec{out: append(data, byte(c.kind()))}
	x.command(c)
	return x.out
}

// Needs returns the version that a table must have before c is logged.
func Needs(c Command) version.Number {
	x := codec{addedOnly: true, needs: version.First}
	x.command(c)
	return x.needs
}

// AddedFields encodes the fields that c has beyond those of the first version,
// so that nodes can forward a new field without knowing of it one by one.
func AddedFields(c Command) []byte {
	x := codec{addedOnly: true}
	x.command(c)
	return x.out
}

// SetAddedFields undoes AddedFields.
func SetAddedFields(c Command, data []byte) error {
	x := codec{addedOnly: true, reading: true, in: string(data)}
	if x.command(c); x.more() {
		return errMalformed
	}
	return x.err
}

// DecodeStamp reads only the stamp of a log entry.
func DecodeStamp(data []byte) (s Stamp, _ error) {
	const longestStamp = 40
	x := decoder(string(data[:min(len(data), longestStamp)]))
	x.stamp(&s)
	return s, x.err
}

// Decode reads a log entry into e, reusing its memory.
func (e *Entry) Decode(data []byte) error {
	e.Clear()
	x := decoder(string(data))
	x.stamp(&e.Stamp)
	for x.more() {
		k := kind(x.get(math.MaxUint8))
		c := e.newCommand(k)
		if c == nil {
			// Skipping a command would let replicas differ, so the node stops instead.
			x.fail(unknownKind(k))
			break
		}
		x.command(c)
		e.Commands = append(e.Commands, c)
	}
	return x.err
}

// Clear lets go of what was last decoded, and keeps the room for the next.
func (e *Entry) Clear() {
	e.Commands, e.claims, e.renewals = emptied(e.Commands), emptied(e.claims), emptied(e.renewals)
	e.releases, e.expiries = emptied(e.releases), emptied(e.expiries)
}

func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

func unknownKind(k kind) error {
	return fmt.Errorf("the log holds a command of kind %d, which this version does not know: upgrade this node", k)
}
