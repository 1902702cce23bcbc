package lease

import "fmt"

// Scan visits a chunk's tenures with their numbers, oldest first. It is for a
// reader that wants few of them: t lasts only for the call.
func (c Chunk) Scan(visit func(number uint64, t *Tenure)) error {
	x := decoder(string(c.Data))
	var t Tenure
	for number := c.First; x.more(); number++ {
		t = Tenure{}
		if x.tenure(&t); x.err != nil {
			return fmt.Errorf("history: %w", x.err)
		}
		visit(number, &t)
	}
	return nil
}
