//go:build unix

package redislibs

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/tenure-lease/tenure/internal/testing/clientenv"
	"github.com/tenure-lease/tenure/internal/testing/testenv"
)

// startProgram runs a library in another language. The program is given a host and a port. It reads lines of
// "operation name milliseconds", and answers each with "yes", "no" or the text of an error.
func startProgram(t *testing.T, addr, program string, args ...string) user {
	host, port, _ := net.SplitHostPort(addr)
	cmd := exec.CommandContext(t.Context(), program, append(args, host, port)...)
	cmd.Stderr = t.Output()
	requests, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test has killed it.
	answers := bufio.NewScanner(output)
	return func(op operation, name string, ttl time.Duration) (bool, error) {
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		fmt.Fprintln(requests, op, name, ttl.Milliseconds())
		if !answers.Scan() {
			return false, errors.New("the program ended, or gave no answer in time")
		}
		if answer := answers.Text(); answer != "yes" && answer != "no" {
			return false, errors.New(answer)
		}
		return answers.Text() == "yes", nil
	}
}

// source returns the path of a file here. Looking at it keeps go test from repeating a cached pass after a change.
func source(name string) string {
	path := clientenv.Path("e2e/redislibs/" + name)
	_, _ = os.Stat(path)
	return path
}

// runBeside runs a command in the folder of a file.
func runBeside(file, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = filepath.Dir(source(file))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// redisPy uses the version of redis-py that the Python client's tests pin.
func redisPy(style string) starter {
	return func(t *testing.T, addr string) user {
		return startProgram(t, addr, clientenv.Python(t), source("python/locks.py"), style)
	}
}

var installRedlock = sync.OnceValue(func() error {
	return runBeside("node/package-lock.json", "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
})

func redlock(version string) starter {
	return func(t *testing.T, addr string) user {
		testenv.Need(t, "npm", "npm")
		if err := installRedlock(); err != nil {
			t.Fatal(err)
		}
		return startProgram(t, addr, "node", source("node/locks.mjs"), version)
	}
}

var buildShedLock = sync.OnceValue(func() error {
	source("java/Locks.java")
	return runBeside("java/pom.xml", "mvn", "--batch-mode", "--quiet", "dependency:build-classpath", "compiler:compile")
})

func shedLock(client, mode string) starter {
	return func(t *testing.T, addr string) user {
		testenv.Need(t, "javac", "default-jdk-headless")
		testenv.Need(t, "mvn", "maven")
		if err := buildShedLock(); err != nil {
			t.Fatal(err)
		}
		jars, err := os.ReadFile(source("java/target/classpath"))
		if err != nil {
			t.Fatal(err)
		}
		classes := source("java/target/classes") + ":" + string(jars)
		return startProgram(t, addr, "java", "-XX:TieredStopAtLevel=1", "-cp", classes, "Locks", client, mode)
	}
}
