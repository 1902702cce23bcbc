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

// A mutant is a client with one rule broken, and how the suite must catch it.
type mutant struct {
	file, right, wrong string
	test, complaint    string
}

var pythonMutants = map[string]mutant{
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

// The TypeScript client's guard band is twice the rule's, so its mistakes are harder to see.
var typeScriptMutants = map[string]mutant{
	"counts a grant from the reply": {
		"core/acquisition.js", `kind: "hold", grant, sent }`, `kind: "hold", grant, sent: now }`,
		"TestCountsFromTheSend", "rule 1",
	},
	"counts a renewal from the reply": {
		"held-lease.js", "renewed(now, attempt,", "renewed(now, { sent: now },",
		"TestCountsFromTheSend", "rule 1",
	},
	"counts an update from the reply": {
		"held-lease.js", "updated(now, { sent },", "updated(now, { sent: now },",
		"TestCountsFromTheSend", "rule 1",
	},
}

// copyPython returns the folder of a copy of the client's code, and the shell command that drives it.
func copyPython(t *testing.T) (code, driver string) {
	argv, dir := pythonCommand(t), t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(clientenv.Path("clients/python/src"))))
	return filepath.Join(dir, "tenure"), fmt.Sprintf("PYTHONPATH=%q %q %q", dir, argv[0], argv[1])
}

func copyTypeScript(t *testing.T) (code, driver string) {
	node, dir, original := clientenv.Node(t), t.TempDir(), clientenv.Path("clients/typescript")
	for _, folder := range []string{"dist", "conformance"} {
		must(t, os.CopyFS(filepath.Join(dir, folder), os.DirFS(filepath.Join(original, folder))))
	}
	must(t, os.Symlink(filepath.Join(original, "package.json"), filepath.Join(dir, "package.json")))
	return filepath.Join(dir, "dist"), fmt.Sprintf("%q %q", node, filepath.Join(dir, "conformance", "driver.mjs"))
}

func TestTheSuiteCatchesBrokenClients(t *testing.T) {
	t.Parallel()
	if *ownDriver != "" {
		t.Skip("it tests the suite, and not a driver")
	}
	for name, m := range pythonMutants {
		t.Run("python "+name, func(t *testing.T) { m.wantCaught(t, copyPython) })
	}
	for name, m := range typeScriptMutants {
		t.Run("typescript "+name, func(t *testing.T) { m.wantCaught(t, copyTypeScript) })
	}
}

// wantCaught runs the suite as the author of a new client would.
func (m mutant) wantCaught(t *testing.T, copyClient func(*testing.T) (code, driver string)) {
	t.Parallel()
	code, driver := copyClient(t)
	path := filepath.Join(code, m.file)
	source, err := os.ReadFile(path)
	must(t, err)
	if strings.Count(string(source), m.right) != 1 {
		t.Fatalf("%s does not have %q exactly once", m.file, m.right)
	}
	must(t, os.WriteFile(path, []byte(strings.Replace(string(source), m.right, m.wrong, 1)), 0o600))

	suite := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run", "^"+m.test+"$", "-driver", driver)
	if out, err := suite.CombinedOutput(); err == nil || !strings.Contains(string(out), m.complaint) {
		t.Errorf("%s did not fail for %s:\n%s", m.test, m.complaint, out)
	}
}
