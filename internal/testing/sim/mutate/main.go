// Mutate shows that the tests can fail. It puts one deliberate fault at a time
// into the core, by go test's overlay and never on disk, and reports what caught it.
//
// From the module's root:
//
//	go run ./internal/testing/sim/mutate [-seeds N] [-only TEXT]
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

func main() {
	seeds := flag.Int("seeds", 300, "how many seeds to try on each fault")
	only := flag.String("only", "", "try only the faults with this in their names")
	flag.Parse()
	if err := tryAll(*only, *seeds); err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func tryAll(only string, seeds int) error {
	chosen := slices.DeleteFunc(slices.Clone(mutations), func(m mutation) bool { return !strings.Contains(m.name, only) })
	if len(chosen) == 0 {
		return fmt.Errorf("no fault has %q in its name", only)
	}
	// A test that fails anyway would seem to catch every fault.
	if catchers, err := runTests(nil, seeds); err != nil || len(catchers) > 0 {
		return errors.Join(err, fmt.Errorf("the tests must pass without a fault first: %s", strings.Join(catchers, "; ")))
	}
	missed := 0
	for _, m := range chosen {
		catchers, err := m.try(seeds)
		if err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		if len(catchers) == 0 {
			missed++
			catchers = []string{"NOT CAUGHT"}
		}
		fmt.Printf("%s\n    %s\n", m.name, strings.Join(catchers, "\n    "))
	}
	fmt.Printf("%d of %d faults were caught\n", len(chosen)-missed, len(chosen))
	if missed > 0 {
		return errors.New("add a scenario for each fault that was not caught")
	}
	return nil
}

// source returns the mutation's file, under root, with the fault in it.
func (m mutation) source(root string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return nil, err
	}
	if n := bytes.Count(text, []byte(m.sound)); n != 1 {
		return nil, fmt.Errorf("%s has %q %d times, not once: bring mutations.go up to date", m.file, m.sound, n)
	}
	return bytes.Replace(text, []byte(m.sound), []byte(m.faulty), 1), nil
}

func (m mutation) try(seeds int) (catchers []string, err error) {
	source, err := m.source(".")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	faulty, overlay := filepath.Join(dir, "faulty.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: faulty}})
	if err := errors.Join(err, os.WriteFile(faulty, source, 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		return nil, err
	}
	return runTests([]string{"-overlay", overlay}, seeds)
}

// runTests runs the scenarios and the seeds, and the core's own tests if those find nothing.
func runTests(buildFlags []string, seeds int) ([]string, error) {
	for _, args := range [][]string{
		{"./internal/testing/sim", "-skip=Replays", "-steps=0", fmt.Sprint("-seeds=", seeds)},
		{"./internal/core/node", "./internal/core/replica"},
		{"./internal/core/lease", "-skip=Fuzz", "-rapid.nofailfile"},
	} {
		if catchers, err := goTest(slices.Concat(buildFlags, args)); err != nil || len(catchers) > 0 {
			return catchers, err
		}
	}
	return nil, nil
}

// complaint finds the first clause of what a test has logged.
var complaint = regexp.MustCompile(`^\s+\w+\.go:\d+: (.{1,70})`)

// goTest returns the first test that failed, with the start of its complaint.
func goTest(args []string) (failed []string, err error) {
	cmd := exec.Command("go", append([]string{"test", "-json", "-vet=off", "-count=1", "-failfast"}, args...)...)
	cmd.Stderr = os.Stderr
	out, testErr := cmd.Output()
	var buildLog string
	complaints := map[string]string{}
	for events := json.NewDecoder(bytes.NewReader(out)); ; {
		var e struct{ Action, Test, Output string }
		if err := events.Decode(&e); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		switch said := complaint.FindStringSubmatch(e.Output); {
		case e.Action == "build-output":
			buildLog += e.Output
		case e.Action == "fail" && e.Test != "" && !strings.Contains(e.Test, "/"):
			failed = append(failed, e.Test+complaints[e.Test])
		case said != nil && complaints[e.Test] == "":
			complaints[e.Test] = ": " + said[1]
		}
	}
	if testErr != nil && len(failed) == 0 {
		return nil, fmt.Errorf("the tests did not run: %w\n%s", testErr, buildLog)
	}
	return failed, nil
}
