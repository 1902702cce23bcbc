package engine

import (
	"log/slog"
	"slices"

	"github.com/tenure-lease/tenure/internal/core/node"
)

// logEvents logs what an operator would want to know of a change in status, once.
func logEvents(log *slog.Logger, before, after *node.Status) {
	switch was, is := before.Own.ClockFault, after.Own.ClockFault; {
	case is != "" && is != was:
		log.Error("failing closed: this node makes no grants until its clock is sound", "reason", is)
	case is == "" && was != "":
		log.Info("the clock is sound again")
	}
	if after.Version > before.Version {
		log.Info("the cluster's version has risen: older code can no longer be a member", "version", after.Version)
	}
	var gained, lost []int
	for id, leader := range after.Leaders {
		if led, leads := before.Leaders[id] == after.Self, leader == after.Self; leads && !led {
			gained = append(gained, id)
		} else if led && !leads {
			lost = append(lost, id)
		}
	}
	if gained != nil {
		log.Info("leading", "ranges", gained)
	}
	if lost != nil {
		log.Info("no longer leading", "ranges", lost)
	}
	for _, m := range after.Members {
		i := slices.IndexFunc(before.Members, func(old node.MemberStatus) bool { return old.ID == m.ID })
		switch {
		case i < 0:
			log.Info("a member has joined", "node", m.Name)
		case m.Knows != before.Members[i].Knows && m.Knows < after.Version:
			log.Warn("a member runs code that is older than the cluster's version: upgrade it", "node", m.Name, "knows", m.Knows, "version", after.Version)
		case before.Members[i].Reachable && !m.Reachable && !m.Leaving() && !m.Report.Draining:
			log.Warn("a member is not answering", "node", m.Name)
		case !before.Members[i].Reachable && m.Reachable:
			log.Info("a member is up", "node", m.Name)
		case !before.Members[i].Leaving() && m.Leaving():
			log.Info("a member is leaving", "node", m.Name)
		}
	}
}
