package daemon

import "math"

// freeFiles returns no limit, since Windows sets none on a process.
func freeFiles() int { return math.MaxInt32 }
