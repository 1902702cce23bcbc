//go:build race

package sim

// The detector makes a seed many times slower, and finds nothing on one goroutine.
func init() { *seeds = 50 }
