package main

import (
	"errors"

	"github.com/prometheus/procfs"
)

// hostCPU is seconds of processor time since the host started, over all its cores.
type hostCPU struct {
	// others is what neither this process nor its children that have ended used.
	total, others float64
}

func readHostCPU() (hostCPU, error) {
	const ticksPerSecond = 100
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return hostCPU{}, err
	}
	self, err := fs.Self()
	if err != nil {
		return hostCPU{}, err
	}
	host, hostErr := fs.Stat()
	own, ownErr := self.Stat()
	c := host.CPUTotal
	busy := c.User + c.Nice + c.System + c.IRQ + c.SoftIRQ + c.Steal
	return hostCPU{busy + c.Idle + c.Iowait, busy - own.CPUTime() - float64(own.CUTime+own.CSTime)/ticksPerSecond}, errors.Join(hostErr, ownErr)
}

// othersShareSince is the part of the cores that other programs took.
func (now hostCPU) othersShareSince(before hostCPU) float64 {
	if now.total <= before.total {
		return 0
	}
	return max(now.others-before.others, 0) / (now.total - before.total)
}
