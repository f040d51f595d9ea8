package soak

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/faultproxy"
)

// restartDelay keeps a process that cannot start yet from taking the cores.
const restartDelay = 300 * time.Millisecond

// service is a process that is started again whenever it ends, as by a supervisor.
type service struct {
	name string
	// command returns the next run's command.
	command func(ctx context.Context) *exec.Cmd
	// line gets each whole line of standard output. It may be nil.
	line func([]byte)
	// ended is told how a run ended, and says whether the work is done. It may be nil.
	ended func(status int, interrupted bool) (done bool)
	// links carry what the service sends to others.
	links []*link
	// providers stand between those links and the service's sources.
	providers []*faultproxy.Proxy
	// publishes says that its providers can mishandle transactions too.
	publishes bool

	held sync.Mutex // while locked, no run starts
	done chan struct{}

	mu          sync.Mutex
	process     *os.Process
	interrupted bool
}

// supervise runs the service until its work is done or the campaign ends.
func (c *campaign) supervise(s *service) *service {
	s.done = make(chan struct{})
	c.services = append(c.services, s)
	log, err := os.Create(filepath.Join(c.logs, s.name+".log"))
	assert.NoError(c.t, err)
	c.tasks.Go(func() {
		defer log.Close()
		defer close(s.done)
		for c.ctx.Err() == nil {
			status, interrupted, err := s.run(c.ctx, log)
			if c.ctx.Err() != nil || !assert.NoError(c.t, err, s.name) {
				return
			}
			fmt.Fprintf(log, "-- exit status %d at %s\n", status, time.Now().Format(time.TimeOnly))
			if s.ended != nil && s.ended(status, interrupted) {
				return
			}
			c.sleep(restartDelay)
		}
	})
	return s
}

// inProcess returns a service with no process, so that only its links and providers are harmed.
func (c *campaign) inProcess(name string) *service {
	s := &service{name: name}
	c.services = append(c.services, s)
	return s
}

func (s *service) run(ctx context.Context, log *os.File) (status int, interrupted bool, err error) {
	s.held.Lock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := s.command(ctx)
	cmd.Stderr = log
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	s.mu.Lock()
	s.process, s.interrupted = cmd.Process, false
	s.mu.Unlock()
	s.held.Unlock()
	if err != nil {
		return 0, false, err
	}

	for lines := bufio.NewReader(stdout); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			break
		}
		if s.line != nil {
			s.line(line)
		} else {
			_, _ = log.Write(line)
		}
	}
	_ = cmd.Wait() // the status says all
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process = nil
	return cmd.ProcessState.ExitCode(), s.interrupted, nil
}

// signal reports whether there was a process to get it.
func (s *service) signal(signal syscall.Signal) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupted = s.interrupted || signal == syscall.SIGTERM
	return s.process != nil && s.process.Signal(signal) == nil
}

// vstreamd returns a command with the given home, which is killed when ctx ends.
func (c *campaign) vstreamd(ctx context.Context, home string, args ...string) *exec.Cmd {
	return command(ctx, clitest.Binary(c.t), home, args...)
}

func command(ctx context.Context, binary, home string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, append([]string{"--home", home}, args...)...)
	cmd.Env = append(os.Environ(), "DBUS_SESSION_BUS_ADDRESS=disabled:")
	cmd.WaitDelay = time.Second
	return cmd
}

func (s *service) finished() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}
