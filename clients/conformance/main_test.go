//go:build linux

package conformance

import (
	"flag"
	"os"
	"testing"

	"github.com/tenure-lease/tenure/internal/testing/clientenv"
	"github.com/tenure-lease/tenure/internal/testing/testcluster"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

var ownDriver = flag.String("driver", "", "the shell command that starts a driver to test in place of the project's own")

// goDriverArg makes the test binary the Go client's driver.
const goDriverArg = "-be-the-go-driver"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == goDriverArg {
		runGoDriver()
		return
	}
	testcluster.Main(m)
}

// A client is one under test. command returns how to start its driver, or skips
// the test if the machine lacks its language.
type client struct {
	name    string
	command func(t testing.TB) []string
}

var goClient = client{"go", func(testing.TB) []string { return []string{"/proc/self/exe", goDriverArg} }}

func pythonCommand(t testing.TB) []string {
	return []string{clientenv.Python(t), clientenv.Path("clients/python/conformance/driver.py")}
}

func clients() []client {
	if *ownDriver != "" {
		return []client{{"yours", func(testing.TB) []string { return []string{"sh", "-c", *ownDriver} }}}
	}
	return []client{
		goClient,
		{"python", pythonCommand},
		{"asyncio", func(t testing.TB) []string { return append(pythonCommand(t), "--asyncio") }},
		{"typescript", func(t testing.TB) []string {
			return []string{clientenv.Node(t), clientenv.Path("clients/typescript/conformance/driver.mjs")}
		}},
	}
}

// eachClient runs a scenario once for each client, side by side.
func eachClient(t *testing.T, scenario func(t *testing.T, c client)) {
	for _, c := range clients() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.command(t) // It may have to be installed first, which no lease should wait for.
			scenario(t, c)
		})
	}
}

// presentClients is for a scenario that they all share. It leaves out those whose
// language is missing, and shows each as a skipped test.
func presentClients(t *testing.T) (present []client) {
	for _, c := range clients() {
		t.Run(c.name, func(t *testing.T) {
			c.command(t)
			present = append(present, c)
		})
	}
	if len(present) == 0 {
		t.Skip("no client is selected")
	}
	return present
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// slowUnlessOwnDriver spares the author of a client a pass that has left tests out.
func slowUnlessOwnDriver(t *testing.T) {
	t.Helper()
	if *ownDriver == "" {
		testenv.Slow(t)
	}
}
