package lease

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/tenure-lease/tenure/internal/core/valid"
	"github.com/tenure-lease/tenure/internal/core/version"
)

const (
	// An image is a series of length-prefixed blocks, so that neither side
	// holds all of it in memory. The first block has the registry in it.
	blockBytes    = 64 << 10
	maxBlockBytes = 64 << 20
)

// The kinds of record that follow an image's header. They are stored, so they never change.
const (
	recordLease    = 1
	recordCooldown = 2
	recordEnd      = 3
	recordSpent    = 4 // from version 2
	recordExpired  = 5 // from version 2
	recordJob      = 6 // from version 2
)

// Image is a table frozen at one moment. Any goroutine may read it while the
// table goes on changing.
type Image struct{ state }

// Len returns the number of held leases.
func (im *Image) Len() int { return im.leases.Len() }

// Image freezes the table, in a time that does not grow with it.
func (t *Table) Image() *Image {
	t.sort()
	frozen := t.state
	frozen.leases, frozen.cooldowns, frozen.expired = t.leases.Clone(), t.cooldowns.Clone(), t.expired.Clone()
	frozen.jobs = t.jobs.Clone()
	return &Image{frozen}
}

// Cooldowns returns the cooldowns that were running, each with Until worked
// out afresh from the time that it had left.
func (s *state) Cooldowns() []Cooldown {
	var all []Cooldown
	now := s.calendar(s.stamp.Time)
	s.cooldowns.Ascend(func(c *Cooldown) bool {
		if c.until > now {
			until := s.stamp.HLC.Add(time.Duration(c.until - now))
			all = append(all, Cooldown{Name: c.Name, Holder: c.Holder, Token: c.Token, Until: until})
		}
		return true
	})
	return all
}

// WriteTo encodes the image, in the format of its version. Equal tables give equal bytes.
func (im *Image) WriteTo(out io.Writer) (written int64, err error) {
	var x codec
	flush := func(atLeast int) bool {
		if err == nil && len(x.out) >= atLeast {
			var n int
			n, err = out.Write(append(binary.AppendUvarint(nil, uint64(len(x.out))), x.out...))
			written, x.out = written+int64(n), x.out[:0]
		}
		return err == nil
	}
	x.header(&im.state)
	im.leases.Ascend(func(l *Lease) bool {
		x.put(recordLease)
		x.lease(l)
		return flush(blockBytes)
	})
	im.cooldowns.Ascend(func(c *Cooldown) bool {
		x.put(recordCooldown)
		x.cooldown(c)
		return flush(blockBytes)
	})
	for list, hashes := range im.spent {
		for _, hash := range hashes {
			x.put(recordSpent)
			x.spent(new(spentList(list)), &hash)
			flush(blockBytes)
		}
	}
	im.expired.Ascend(func(e *expiredLease) bool {
		x.put(recordExpired)
		x.expired(e)
		return flush(blockBytes)
	})
	im.jobs.Ascend(func(j *Job) bool {
		x.put(recordJob)
		x.job(j)
		return flush(blockBytes)
	})
	x.put(recordEnd)
	flush(0)
	return written, err
}

// ReadTable decodes an image, and consumes nothing after its end.
func ReadTable(in *bufio.Reader) (*Table, error) {
	t := newTable()
	for first := true; ; first = false {
		block, err := readBlock(in)
		if err != nil {
			return nil, fmt.Errorf("snapshot: %w", err)
		}
		x := decoder(block)
		if first {
			x.header(&t.state)
		}
		done := t.readRecords(&x)
		if x.err != nil {
			return nil, fmt.Errorf("snapshot: %w", x.err)
		}
		if done {
			return t, nil
		}
	}
}

func readBlock(in *bufio.Reader) (string, error) {
	size, err := binary.ReadUvarint(in)
	if err == nil && size > maxBlockBytes {
		err = errMalformed
	}
	// The builder grows as bytes arrive, so a false size allocates nothing.
	var block strings.Builder
	if err == nil {
		_, err = io.CopyN(&block, in, int64(size))
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return block.String(), err
}

func (t *Table) readRecords(x *codec) (done bool) {
	for x.endRecord(); x.more(); x.endRecord() {
		switch x.get(math.MaxUint8) {
		case recordLease:
			l := new(Lease)
			x.lease(l)
			t.insert(l)
		case recordCooldown:
			c := new(Cooldown)
			x.cooldown(c)
			t.putCooldown(c)
		case recordSpent:
			var list spentList
			var hash requestHash
			x.spent(&list, &hash)
			t.addSpent(list, hash)
		case recordExpired:
			e := &expiredLease{Lease: new(Lease)}
			x.expired(e)
			t.putExpired(e)
		case recordJob:
			j := new(Job)
			x.job(j)
			t.putJob(j)
		case recordEnd:
			return true
		default:
			x.fail(errMalformed)
		}
	}
	return false
}

func (x *codec) header(s *state) {
	if number(x, &s.version, math.MaxUint32); s.version < version.First || s.version > version.Latest {
		x.fail(fmt.Errorf("format %d is not known to this version: upgrade this node", s.version))
	}
	x.stamp(&s.stamp)
	x.token(&s.lastToken)
	x.time(&s.downtime)
	x.time(&s.holdOff)
	x.count(&s.tenures)
	x.count(&s.roster)
	asJSON(x, &s.registry)
	takeovers := len(s.takeovers)
	if number(x, &takeovers, uint64(len(x.in))); x.reading {
		s.takeovers = make([]Time, takeovers)
	}
	for i := range s.takeovers {
		x.time(&s.takeovers[i])
	}
}

func (x *codec) lease(l *Lease) {
	x.token(&l.Token)
	x.duration(&l.TTL)
	x.wall(&l.AcquiredAt)
	number(x, &l.began, maxTime)
	x.time(&l.renewed)
	texts := [...]string{l.Name(), l.Holder(), l.Value(), l.requestID(), l.owner()}
	for i := range texts {
		x.text(&texts[i])
	}
	if x.reading {
		l.setText(texts[0], texts[1], texts[2], texts[3], texts[4])
	}
	extras, revocations := l.Extras(), uint8(0)
	if extras.Revocation != nil {
		revocations = 1
	}
	if number(x, &revocations, 1); revocations == 1 {
		if x.reading {
			extras.Revocation = new(Revocation)
		}
		x.keptText(&extras.Revocation.By)
		x.keptText(&extras.Revocation.Reason)
	}
	added(x, 1, version.Second, &l.slots, valid.MaxSlots)
	added(x, 2, version.Second, &extras.Fence, valid.MaxToken)
	addedSigned(x, 3, version.Second, &extras.Priority)
	added(x, 4, version.Second, &extras.Revision, maxTime)
	added(x, 5, version.Second, &extras.grantedTTL, maxTime/2)
	added(x, 6, version.Second, &extras.floor, maxTime)
	added(x, 7, version.Second, &extras.ScheduledAt, valid.MaxToken)
	x.addedFlag(8, version.Third, &l.Redis)
	if x.reading {
		l.SetExtras(extras)
	}
}

func (x *codec) cooldown(c *Cooldown) {
	x.token(&c.Token)
	x.wall(&c.Until)
	number(x, &c.until, maxTime)
	number(x, &c.released, maxTime)
	x.keptText(&c.Name)
	x.keptText(&c.Holder)
}

func (x *codec) spent(list *spentList, hash *requestHash) {
	number(x, list, spentListCount-1)
	number(x, hash, math.MaxUint64)
}

func (x *codec) expired(e *expiredLease) {
	x.count(&e.number)
	x.lease(e.Lease)
}
