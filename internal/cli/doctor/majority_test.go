package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1"
)

func TestMajorityIsOfVoters(t *testing.T) {
	// V is a voter and L a learner, in lower case if it is down.
	for members, want := range map[string]string{
		"V": "", "VVv": "", "Vll": "", "VVVvv": "",
		"Vv": "at least 1", "Vvv": "at least 1", "VLLvv": "at least 1", "VVvv": "at least 1", "Vvvvv": "at least 2",
	} {
		status := &tenurev1.StatusResponse{AnsweredBy: "n0"}
		for i, m := range members {
			role := map[rune]string{'V': "voter", 'v': "voter", 'L': "learner", 'l': "learner"}[m]
			status.Nodes = append(status.Nodes, &tenurev1.NodeStatus{Name: fmt.Sprint("n", i), Role: role, Reachable: m < 'a'})
		}
		got := LostMajority(status)
		if (got == nil) != (want == "") || got != nil && (!strings.Contains(got.Steps[0], want) || !strings.Contains(got.Found, fmt.Sprint("n", len(members)-1))) {
			t.Errorf("%s: got %+v, want %q", members, got, want)
		}
	}
}
