package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tenure-lease/tenure"

// wings says which folders of internal the code in each may import, besides
// its own. Tests are not held to it.
var wings = map[string][]string{
	"core":      {},
	"gen":       {},
	"logqueue":  {},
	"transport": {"core", "gen"},
	"client":    {"core", "gen", "transport"},
	"server":    {"core", "gen", "logqueue", "transport"},
	"cli":       {"core", "gen", "logqueue", "transport", "client"},
	"testing":   {"core", "gen", "transport", "client", "server", "cli"},
}

// core is the code that the simulator drives, lowest first.
var core = []string{"internal/core/holder", "internal/core/registry", "internal/core/lease", "internal/core/durable", "internal/core/replica", "internal/core/node"}

// list prints a field of a package of this module with go list.
func list(t *testing.T, pkg, format string) []string {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", format, strings.TrimSuffix(module+"/"+pkg, "/")).Output()
	if err != nil {
		t.Fatalf("go list %s: %v", pkg, err)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

func imports(t *testing.T, pkg string) []string { return list(t, pkg, `{{join .Imports "\n"}}`) }

// wingOf returns the folder of internal that has a package, if one has.
func wingOf(path string) (wing string, isInternal bool) {
	rest, isInternal := strings.CutPrefix(path, module+"/internal/")
	wing, _, _ = strings.Cut(rest, "/")
	return wing, isInternal
}

func TestWingsImportOnlyWhatTheTableAllows(t *testing.T) {
	for _, line := range list(t, "...", `{{.ImportPath}} {{join .Imports " "}}`) {
		paths := strings.Fields(line)
		from, fromInternal := wingOf(paths[0])
		allowed, listed := wings[from]
		if fromInternal && !listed {
			t.Errorf("%s is in no wing", paths[0])
		}
		for _, path := range paths[1:] {
			var forbidden bool
			switch to, toInternal := wingOf(path); {
			case fromInternal && toInternal:
				forbidden = to != from && !slices.Contains(allowed, to)
			case fromInternal: // The public packages are built on the wings, and only tests reach back.
				forbidden = strings.HasPrefix(path, module) && from != "testing"
			default:
				forbidden = toInternal && to == "testing"
			}
			if forbidden {
				t.Errorf("%s imports %s", paths[0], path)
			}
		}
	}
}

func TestNobodyCompilesWhatTheyDoNotUse(t *testing.T) {
	server := []string{"go.etcd.io/", "github.com/cockroachdb/", "github.com/prometheus/", "github.com/spf13/"}
	databases := []string{"github.com/jackc/", "github.com/redis/"}
	for pkg, banned := range map[string][]string{
		"":                       slices.Concat(server, databases),
		"shard":                  slices.Concat(server, databases),
		"job":                    slices.Concat(server, databases),
		"fence":                  slices.Concat(server, databases, []string{"connectrpc.com/"}),
		"fence/postgres":         append(server, "github.com/redis/"),
		"fence/redis":            append(server, "github.com/jackc/"),
		"embedded":               append(databases, "github.com/spf13/"),
		"cmd/tenure":             databases,
		"internal/testing/check": {module},
	} {
		for _, dep := range list(t, pkg, `{{join .Deps "\n"}}`) {
			if slices.ContainsFunc(banned, func(prefix string) bool { return strings.HasPrefix(dep, prefix) }) {
				t.Errorf("%s/%s depends on %s", module, pkg, dep)
			}
		}
	}
}

// Raft's own messages are protobuf, so that library is banned only as a direct import.
func TestServiceLayerKnowsNoProtocol(t *testing.T) {
	for _, dep := range list(t, "internal/server/service", `{{join .Deps "\n"}}`) {
		if dep == "net/http" || strings.HasPrefix(dep, "connectrpc.com/") || strings.HasPrefix(dep, module+"/internal/gen/") {
			t.Errorf("the service layer depends on %s", dep)
		}
	}
	for _, pkg := range []string{"service", "route", "access", "refusal"} {
		for _, path := range imports(t, "internal/server/"+pkg) {
			if strings.Contains(path, "protobuf") {
				t.Errorf("%s imports %s", pkg, path)
			}
		}
	}
}

func TestShardUsesOnlyPublicPackages(t *testing.T) {
	for _, path := range imports(t, "shard") {
		if strings.HasPrefix(path, module+"/internal/") {
			t.Errorf("shard imports %s", path)
		}
	}
}

func TestCoreImportsOnlyWhatIsBelowIt(t *testing.T) {
	below := []string{"internal/core/clock", "internal/core/names", "internal/core/valid", "internal/core/version"}
	impure := []string{"context", "crypto/rand", "math/rand", "net", "net/http", "os", "sync", "sync/atomic", "syscall"}
	for _, pkg := range core {
		for _, path := range imports(t, pkg) {
			own, isOwn := strings.CutPrefix(path, module+"/")
			if isOwn && !slices.Contains(below, own) || slices.Contains(impure, path) {
				t.Errorf("%s imports %s", pkg, path)
			}
		}
		below = append(below, pkg)
	}
}

func TestCoreHasNoGoroutinesClocksOrGlobalRandomness(t *testing.T) {
	banned := strings.Fields("time.Now time.Since time.Until time.Sleep time.After time.AfterFunc time.NewTimer time.NewTicker clock.Now clock.Read")
	seeded := []string{"rand.Rand", "rand.New", "rand.NewPCG"}
	for _, pkg := range core {
		for _, path := range list(t, pkg, "{{range .GoFiles}}{{$.Dir}}/{{.}}\n{{end}}") {
			files := token.NewFileSet()
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			for n := range ast.Preorder(file) {
				switch n := n.(type) {
				case *ast.GoStmt, *ast.ChanType:
					t.Errorf("%s: concurrency", files.Position(n.Pos()))
				case *ast.SelectorExpr:
					if from, ok := n.X.(*ast.Ident); ok {
						name := from.Name + "." + n.Sel.Name
						if slices.Contains(banned, name) || from.Name == "rand" && !slices.Contains(seeded, name) {
							t.Errorf("%s: %s", files.Position(n.Pos()), name)
						}
					}
				}
			}
		}
	}
}
