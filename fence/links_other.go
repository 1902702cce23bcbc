//go:build !unix && !windows

package fence

import "io/fs"

// hardLinks need not count where files cannot be locked, since Open fails there.
func hardLinks(string, fs.FileInfo) int { return 0 }
