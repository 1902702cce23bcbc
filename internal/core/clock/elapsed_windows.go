package clock

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

var queryInterruptTime = windows.NewLazySystemDLL("api-ms-win-core-realtime-l1-1-1.dll").NewProc("QueryInterruptTimePrecise")

// Now reads the elapsed clock. Windows' interrupt time is not adjusted by the
// time service, and includes sleep and hibernation.
func Now() Instant {
	var ticks uint64 // of 100 ns
	_, _, _ = queryInterruptTime.Call(uintptr(unsafe.Pointer(&ticks)))
	return Instant(ticks * 100)
}
