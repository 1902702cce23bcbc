//go:build unix

package fence

import (
	"io/fs"
	"syscall"
)

func hardLinks(_ string, info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Nlink) }
