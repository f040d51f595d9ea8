package clitest

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience bounds each wait. It allows for an overloaded machine.
const Patience = 3 * time.Minute

// Result is what a command left when it ended.
type Result struct {
	Stdout, Stderr string
	// Status is the exit status, or -1 if a signal killed the process.
	Status int
}

// Process is a running command. It is killed at the end of its test at the latest.
type Process struct {
	command        *exec.Cmd
	stdout, stderr buffer
	ended          chan struct{}
}

// CLI runs vstreamd with one home.
type CLI struct {
	// Home is passed as --home.
	Home string
	// Stdin is the standard input of commands. Nil is an empty one.
	Stdin io.Reader
	// Env holds more environment variables, as NAME=value.
	Env []string
	// Binary is the program to run. The default is what [Binary] returns.
	Binary string
	// Dir is the working directory. The default is the test's.
	Dir string
}

// New returns a CLI with an empty home.
func New(tb testing.TB) CLI { return CLI{Home: tb.TempDir()} }

// Start starts vstreamd with the arguments and returns at once.
func (c CLI) Start(tb testing.TB, args ...string) *Process {
	tb.Helper()
	p := &Process{ended: make(chan struct{})}
	if c.Binary == "" {
		c.Binary = Binary(tb)
	}
	p.command = exec.Command(c.Binary, append([]string{"--home=" + c.Home}, args...)...)
	p.command.Dir = c.Dir
	p.command.Stdin, p.command.Stdout, p.command.Stderr = c.Stdin, &p.stdout, &p.stderr
	// Without a session bus address, the keyring library starts a bus and leaves it running.
	p.command.Env = append(append(os.Environ(), "DBUS_SESSION_BUS_ADDRESS=disabled:"), c.Env...)
	p.command.WaitDelay = time.Second // Stdin may never end.
	if err := p.command.Start(); err != nil {
		tb.Fatalf("start %s: %v", p.command, err)
	}
	go func() {
		defer close(p.ended)
		_ = p.command.Wait() // The outcome is in ProcessState.
	}()
	tb.Cleanup(func() {
		_ = p.command.Process.Kill() // It may have ended.
		<-p.ended
	})
	return p
}

// Run runs vstreamd to its end, whatever its exit status.
func (c CLI) Run(tb testing.TB, args ...string) Result {
	tb.Helper()
	return c.Start(tb, args...).Wait(tb)
}

// Output runs vstreamd, demands exit status 0 and returns its trimmed standard output.
func (c CLI) Output(tb testing.TB, args ...string) string {
	tb.Helper()
	result := c.Run(tb, args...)
	if result.Status != 0 {
		tb.Fatalf("vstreamd %s: exit status %d\n%s%s", strings.Join(args, " "), result.Status, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

// ID returns the process ID.
func (p *Process) ID() int { return p.command.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Wait waits for the process to end.
func (p *Process) Wait(tb testing.TB) Result {
	tb.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		tb.Fatalf("%s did not end\n%s%s", p.command, p.Stdout(), p.Stderr())
	}
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Status: p.command.ProcessState.ExitCode()}
}

// WaitFor waits until the standard output or error holds text. It fails if the process ends first.
func (p *Process) WaitFor(tb testing.TB, text string) {
	tb.Helper()
	seen := func() bool { return strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text) }
	deadline := time.After(Patience)
	for !seen() {
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-p.ended:
		case <-deadline:
		}
		if !seen() {
			tb.Fatalf("%s did not print %q\n%s%s", p.command, text, p.Stdout(), p.Stderr())
		}
	}
}

// Signal sends the process a signal.
func (p *Process) Signal(tb testing.TB, signal os.Signal) {
	tb.Helper()
	if err := p.command.Process.Signal(signal); err != nil {
		tb.Fatalf("signal %s: %v\n%s%s", p.command, err, p.Stdout(), p.Stderr())
	}
}

// Stop sends SIGTERM and waits for the process to end.
func (p *Process) Stop(tb testing.TB) Result {
	tb.Helper()
	p.Signal(tb, syscall.SIGTERM)
	return p.Wait(tb)
}

// buffer collects output that is read while it is written.
type buffer struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.String()
}
