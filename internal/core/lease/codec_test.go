package lease

import (
	"encoding/hex"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/core/registry"
	"github.com/tenure-lease/tenure/internal/core/version"
)

// The bytes of the first version are as its code wrote them. None ever changes.
var storedCommands = []struct {
	command Command
	needs   version.Number
	stored  string
}{
	{&Claim{Name: "n", RequestID: "r", Holder: "h", Value: "v", TTL: 300, Slots: 2, Waited: 3, Actor: Actor{Key: "k", Admin: true}}, 1, "010200016e016b017201680176ac020203"},
	{&Renew{Name: "n", Token: 5}, 1, "020005016e00"},
	{&Release{Name: "n", Token: 5, RequestID: "r", Note: "o", Cooldown: 7}, 1, "030005016e000172016f07"},
	{&Expire{Name: "n", Token: 5, Term: 9}, 1, "040005016e0009"},
	{&Takeover{MinToken: 5}, 1, "0500050000"},
	{&Revoke{Name: "n", Token: 5, By: "b", Reason: "w", Force: true}, 1, "060105016e0001620177"},
	{&Reset{Name: "n"}, 1, "070000016e00"},
	{&Register{Change: &registry.Change{Leave: 1}}, 1, "08000000000b7b226c65617665223a317d"},
	{&Register{Change: &registry.Change{Leave: 1}, JoinerKnows: 2}, 2, "08000000000b7b226c65617665223a317d000102"},
	{&Upgrade{To: 2, Revision: 4}, 2, "09000102000204"},
	{&ShortenHoldOff{}, 2, "0a"},
	{&ShortenHoldOff{Within: 7}, 2, "0a000107"},
	{&Claim{Name: "n", TTL: 300, Shared: true, Priority: -2}, 2, "010000016e00000000ac0200000001010002feffffff0f"},
	{&Update{Name: "n", Token: 5, Revision: 3, TTL: 300, SetValue: true, Value: "v", Actor: Actor{Key: "k"}}, 2, "0b0005016e016b0001030002ac0200030100040176"},
	{&Release{Name: "n", Work: Failed}, 2, "030000016e00000000000102"},
	{&ForgetJob{Name: "n"}, 2, "0c0000016e00"},
	{
		&Claim{Name: "n", Scheduled: &Scheduled{Schedule: Schedule{Expression: "e", Zone: "z", Retries: 1, Bounded: true}, At: 2, Next: 3, Pinned: true}},
		2, "010000016e00000000000000000301650004017a000501000601000702000803000901",
	},
}

func TestCommandsAreStoredAsTheyAlwaysWere(t *testing.T) {
	all := new(Entry)
	for _, c := range storedCommands {
		if got := hex.EncodeToString(AppendCommand(nil, c.command)); got != c.stored || Needs(c.command) != c.needs {
			t.Errorf("%#v is %s and needs version %d, want %s and %d", c.command, got, Needs(c.command), c.stored, c.needs)
		}
		all.Commands = append(all.Commands, c.command)
	}
	var read Entry
	if err := read.Decode(encode(all)); err != nil || !reflect.DeepEqual(read.Commands, all.Commands) {
		t.Errorf("they read back as %+v, %v", read.Commands, err)
	}
}

func TestAFieldFromALaterVersionIsNeverSkipped(t *testing.T) {
	const field = "\x00\x63\x01"
	for _, c := range storedCommands {
		err := new(Entry).Decode(append(encode(&Entry{Commands: []Command{c.command}}), field...))
		if err == nil || !strings.Contains(err.Error(), "field 99, which this version does not know") {
			t.Errorf("%#v: got %v", c.command, err)
		}
	}
	var chunk Chunk
	chunk.Add(Tenure{Name: "n"})
	if _, err := DecodeTenures(append(chunk.Data, field...)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("in history: got %v", err)
	}
}

func TestAddedFieldsTravelApartFromTheRest(t *testing.T) {
	received := &Register{Change: new(registry.Change)}
	if err := SetAddedFields(received, AddedFields(&Register{JoinerKnows: 2})); err != nil || received.JoinerKnows != 2 || received.Change == nil {
		t.Errorf("got %+v, %v", received, err)
	}
	if extra := AddedFields(storedCommands[0].command); len(extra) > 0 {
		t.Errorf("a claim of the first version has %x", extra)
	}
}

func TestWhatATableRemembersIsBounded(t *testing.T) {
	f := newFixture(t)
	f.do(&Upgrade{To: version.Second})
	f.do(&Release{Name: "withdrawn", RequestID: "r"})
	var sizes []int
	for round := range 2 {
		for i := range MaxSpent {
			name := fmt.Sprintf("%d-%05d", round, i)
			f.do(&Release{Name: name, Token: f.acquire(name, "released", time.Second).Lease.Token})
			l := f.acquire(name, "expired", time.Second).Lease
			f.advance(time.Second)
			f.expire(l, term)
		}
		sizes = append(sizes, len(imageBytes(t, f.Image())))
	}
	spent := len(f.spentIn[listReleased]) + len(f.spentIn[listNamed])
	if sizes[1] > sizes[0]*11/10 || spent != MaxSpent+1 || len(f.expiredByName) != MaxExpired {
		t.Errorf("images of %v bytes, with %d ids and %d expired leases", sizes, spent, len(f.expiredByName))
	}
	f.want(f.acquire("withdrawn", "r", time.Second), Spent, "an id that was named, after many plain releases")
	f.want(f.acquire("1-00000", "released", time.Second), Spent, "the oldest that is remembered")
	f.want(f.acquire("0-08191", "released", time.Second), OK, "the newest that is not")
}

func TestAnUpgradeDoesNothingIfANodeHasJoinedSinceItWasDecided(t *testing.T) {
	f := newFixture(t)
	f.want(f.do(&Register{Change: &registry.Change{Join: &registry.Member{ID: 1, Name: "old"}}}), OK, "the join")
	f.want(f.do(&Upgrade{To: version.Second}), Rejected, "an upgrade from before it")
	if f.Version() != version.First {
		t.Error("the version rose")
	}
	f.want(f.do(&Upgrade{To: version.Second, Revision: 1}), OK, "one from after it")
	if f.do(&Upgrade{To: version.First, Revision: 1}); f.Version() != version.Second {
		t.Error("the version fell")
	}
}

func TestSlotsAreCountedAcrossWords(t *testing.T) {
	f := newFixture(t)
	var held []*Lease
	for i := range 130 {
		held = append(held, f.do(&Claim{Name: "pool", RequestID: fmt.Sprint(i), TTL: time.Second, Slots: 1024}).Lease)
	}
	for _, i := range []int{64, 127} {
		f.do(&Release{Name: held[i].Name(), Token: held[i].Token})
	}
	for slots, want := range map[int]int{1: 0, 64: 0, 65: 1, 127: 1, 128: 2, 130: 2, 131: 3, 1024: 896} {
		if got := f.Vacancies("pool", slots); got != want {
			t.Errorf("of %d slots, %d are free, want %d", slots, got, want)
		}
	}
	for _, want := range []string{"pool#64", "pool#127", "pool#130"} {
		if got := f.do(&Claim{Name: "pool", TTL: time.Second, Slots: 1024}).Lease.Name(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
