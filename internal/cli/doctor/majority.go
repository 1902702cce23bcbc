package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

// Outage describes a cluster that has no majority.
type Outage struct {
	// Found says who is missing, and Steps what to do, in the order to try it.
	Found string
	Steps []string
}

// LostMajority returns nil unless the node whose view this is hears from too few voters.
func LostMajority(status *tenurev1.StatusResponse) *Outage {
	var up, missing []string
	for _, node := range status.GetNodes() {
		switch {
		case node.GetReachable() && len(node.GetLeads()) > 0 && node.GetReady():
			return nil // A leader that serves has a majority, wherever that is.
		case node.GetRole() != "voter":
		case node.GetReachable():
			up = append(up, node.GetName())
		default:
			missing = append(missing, fmt.Sprintf("%s (peer address %s)", node.GetName(), node.GetPeerAddress()))
		}
	}
	voters, self := len(up)+len(missing), status.GetAnsweredBy()
	short := voters/2 + 1 - len(up)
	if short <= 0 || missing == nil {
		return nil
	}
	return &Outage{
		Found: fmt.Sprintf("%d of %d voters must be up to grant or renew, and %s does not hear from %s", voters/2+1, voters, self, strings.Join(missing, ", ")),
		Steps: []string{
			fmt.Sprintf("start at least %d of them again, with the same --data: nothing acknowledged is lost", short),
			fmt.Sprintf("if they are running, %s may be the one that is cut off: ask them with --endpoints, and see %s's log for why it cannot reach them", self, self),
			fmt.Sprintf("only if their disks are lost for good: stop every node, and run 'tenure restore DIR --data NEW' with %s's data directory as DIR", self),
		},
	}
}

// commonOutage returns the outage if every node that reported sees one.
func commonOutage(reports []*tenurev1.NodeReport) (outage *Outage) {
	for _, report := range slices.Backward(reports) {
		if report.GetStatus() == nil {
			continue
		}
		if outage = LostMajority(report.GetStatus()); outage == nil {
			break
		}
	}
	return outage
}
