//go:build linux

package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/clientenv"
)

// A mutant is the Python client with one rule broken, and how the suite must catch it.
type mutant struct {
	file, right, wrong string
	test, complaint    string
}

var mutants = map[string]mutant{
	"counts a grant from the reply": {
		"_core/acquire.py", "self._claim.terms, sent, renewed", "self._claim.terms, self._now, renewed",
		"TestCountsFromTheSend", "rule 1",
	},
	"counts a renewal from the reply": {
		"_core/tenure.py", "self._renewed(attempt, reply, jitter)", "self._renewed(attempt._replace(sent=now), reply, jitter)",
		"TestCountsFromTheSend", "rule 1",
	},
	"counts the TTL of its claim": {
		"_core/tenure.py", "ttl = reply.ttl or self.terms.ttl", "ttl = self.terms.ttl",
		"TestCountsTheTTLOfEachReply", "rule 1",
	},
	"uses a late grant": {
		"_core/acquire.py", "while renewed and self._now", "while False and self._now",
		"TestRenewsALateGrantBeforeUsingIt", "rule 3",
	},
	"releases by token alone": {
		"_core/acquire.py", `return self._id if self._unsure or self._awaited else ""`, `return ""`,
		"TestLateCopiesOfItsCallsDoNoHarm", "rule 4",
	},
}

// TestTheSuiteCatchesBrokenClients runs the suite as the author of a new client would.
func TestTheSuiteCatchesBrokenClients(t *testing.T) {
	t.Parallel()
	if *ownDriver != "" {
		t.Skip("it tests the suite, and not a driver")
	}
	for name, m := range mutants {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			argv, dir := pythonCommand(t), t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(clientenv.Path("clients/python/src"))))
			path := filepath.Join(dir, "tenure", m.file)
			source, err := os.ReadFile(path)
			must(t, err)
			if strings.Count(string(source), m.right) != 1 {
				t.Fatalf("%s does not have %q exactly once", m.file, m.right)
			}
			must(t, os.WriteFile(path, []byte(strings.Replace(string(source), m.right, m.wrong, 1)), 0o600))

			suite := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run", "^"+m.test+"$", "-driver", fmt.Sprintf("%q %q", argv[0], argv[1]))
			suite.Env = append(os.Environ(), "PYTHONPATH="+dir)
			if out, err := suite.CombinedOutput(); err == nil || !strings.Contains(string(out), m.complaint) {
				t.Errorf("%s did not fail for %s:\n%s", m.test, m.complaint, out)
			}
		})
	}
}
