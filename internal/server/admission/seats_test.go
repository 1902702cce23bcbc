package admission

import (
	"maps"
	"testing"
)

func TestSeatsEndUpSharedEquallyAmongKeysThatWantThem(t *testing.T) {
	seats, held, evictions := NewSeats(100), map[string]int{}, 0
	var all []*Seat
	ask := func(key string, times int) {
		for range times {
			if seat, ok := seats.Take(key, func() { held[key]--; evictions++ }); ok {
				held[key]++
				all = append(all, seat)
			}
		}
	}
	if ask("noisy", 1000); held["noisy"] != 100 {
		t.Errorf("a key that is alone has %d seats", held["noisy"])
	}
	ask("quiet", 3)
	for range 3 {
		ask("rival", 1000)
		ask("noisy", 1000)
	}
	if want := map[string]int{"noisy": 49, "rival": 48, "quiet": 3}; !maps.Equal(held, want) || evictions != 51 || seats.Used() != 100 {
		t.Errorf("got %v after %d evictions, with %d in use", held, evictions, seats.Used())
	}
	for _, seat := range all {
		seat.Leave()
	}
	if seats.Used() != 0 || len(seats.byKey) != 0 {
		t.Errorf("%d seats of %d keys are left", seats.Used(), len(seats.byKey))
	}
}
