package admission

import (
	"container/list"
	"sync"
)

// Seats shares among keys something that is kept for long, such as a watch. One
// key may have all of them. When none is free, a key that has few takes the
// newest of the key that has most. It is safe for concurrent use.
type Seats struct {
	limit int

	mu   sync.Mutex
	used int
	// byKey has each key's seats, oldest first. No list is empty.
	byKey map[string]*list.List
}

// Seat is one that has been taken.
type Seat struct {
	seats *Seats
	key   string
	evict func()
	// place is nil once the seat has been left or lost.
	place *list.Element
}

// NewSeats returns so many seats, all free.
func NewSeats(limit int) *Seats { return &Seats{limit: limit, byKey: map[string]*list.List{}} }

// Used returns how many are taken.
func (s *Seats) Used() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// Take returns a seat, unless the key has its share already. If the seat is later
// given to another key, evict is called. It must not block, or use the seats.
func (s *Seats) Take(key string, evict func()) (_ *Seat, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.byKey[key]
	if own == nil {
		own = list.New()
	}
	if s.used >= s.limit {
		most := own
		for _, other := range s.byKey {
			if other.Len() > most.Len() {
				most = other
			}
		}
		// With a difference of one, two keys would take a seat from each other for ever.
		if most.Len() < own.Len()+2 {
			return nil, false
		}
		newest := most.Back().Value.(*Seat)
		s.vacate(newest)
		newest.evict()
	}
	seat := &Seat{seats: s, key: key, evict: evict}
	s.used, s.byKey[key], seat.place = s.used+1, own, own.PushBack(seat)
	return seat, true
}

// Leave gives the seat back, unless it has been lost.
func (seat *Seat) Leave() {
	s := seat.seats
	s.mu.Lock()
	defer s.mu.Unlock()
	if seat.place != nil {
		s.vacate(seat)
	}
}

func (s *Seats) vacate(seat *Seat) {
	own := s.byKey[seat.key]
	if own.Remove(seat.place); own.Len() == 0 {
		delete(s.byKey, seat.key)
	}
	s.used, seat.place = s.used-1, nil
}
