package fence

import (
	"io/fs"
	"os"
	"syscall"
)

// hardLinks returns 0 for a file that cannot be read, which reading it reports.
func hardLinks(path string, _ fs.FileInfo) int {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	var info syscall.ByHandleFileInformation
	_ = syscall.GetFileInformationByHandle(syscall.Handle(file.Fd()), &info)
	return int(info.NumberOfLinks)
}
