//go:build unix

package demo

import (
	"bufio"
	"os"
	"os/exec"
	"syscall"
)

// stagedVariable is set for the processes that a story starts.
const stagedVariable = "EXAMPLE_STAGED"

// A Process lasts until the story ends, at most.
type Process struct {
	Name string

	stage  *Stage
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts a copy of this program, which plays its Part with args.
func (s *Stage) Start(name string, args ...string) *Process {
	self, err := os.Executable()
	s.Check(err)
	return s.StartProgram(name, self, args...)
}

// StartProgram starts any program, and shows what it prints under name.
func (s *Stage) StartProgram(name, program string, args ...string) *Process {
	p := &Process{Name: name, stage: s, cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), stagedVariable+"=1")
	output, err := p.cmd.StdoutPipe()
	s.Check(err)
	p.cmd.Stderr = p.cmd.Stdout
	s.Check(p.cmd.Start())
	s.processes = append(s.processes, p)
	go func() {
		defer close(p.exited)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			s.show(p, lines.Text())
		}
		_ = p.cmd.Wait() // A process that fails has printed why.
	}()
	return p
}

// Printed reports whether the process has printed, in this scene, a line that matches pattern.
func (p *Process) Printed(pattern string) bool { return p.stage.whoPrinted(p, pattern) != nil }

// Await waits until Printed would report true.
func (p *Process) Await(pattern string) { p.stage.await(p, pattern) }

// Wait waits for the process to exit.
func (p *Process) Wait() {
	p.stage.Until(p.Name+" to exit", func() bool {
		select {
		case <-p.exited:
			return true
		default:
			return false
		}
	})
}

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// Stop asks the process to end, with SIGTERM, and waits for it.
func (p *Process) Stop() {
	p.signal(syscall.SIGTERM)
	p.Wait()
}

// Freeze stops the process with SIGSTOP.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

func (p *Process) signal(sig syscall.Signal) {
	_ = p.cmd.Process.Signal(sig) // It fails only if the process has exited.
}
