package store

import (
	"bytes"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestSmallWritesSeldomLengthenALogAndLargeOnesGetNoZeros(t *testing.T) {
	t.Parallel()
	for size, wantGrowths := range map[int]int{300: 3, 2 * pageBytes: 2000} {
		fs := zeroAheadFS{vfs.NewMem()}
		f, err := fs.Create("log", logCategory)
		check(t, err)
		var all []byte
		growths, length := 0, int64(0)
		for i := range 2000 {
			record := bytes.Repeat([]byte{byte(1 + i%255)}, size)
			all = append(all, record...)
			_, err := f.Write(record)
			check(t, err)
			if info, _ := f.Stat(); info.Size() != length {
				growths, length = growths+1, info.Size()
			}
		}
		if got := readAll(t, fs, "log"); growths != wantGrowths || !bytes.Equal(got[:written(got)], all) {
			t.Errorf("writes of %d bytes lengthened the log %d times, and left %d of %d", size, growths, written(got), len(all))
		}
	}
}
