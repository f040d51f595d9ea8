package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/vstream-zone/vstream/testutil/localnet"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// loadedChain is a network with the program that reads it.
type loadedChain struct {
	*localnet.Network
	program, home string
}

func (c *loadedChain) serverURL() string { return fmt.Sprint("http://127.0.0.1:", c.PortBase+3) }

// serve measures a server from its start, through its ingest up to a height, to the end of use.
func (c *loadedChain) serve(ctx context.Context, height int64, use func() error) (cost, error) {
	args := []string{
		"serve", "--node", c.RPC, "--http-address", strings.TrimPrefix(c.serverURL(), "http://"), "--grpc-address", "127.0.0.1:0",
		"--max-subscriptions", "100000", "--max-subscriptions-per-client", "100000",
	}
	return c.measure(ctx, args, func(io.Reader) error {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
		defer cancel()
		var status serverv1.StatusResponse
		for archiveStatus(c.serverURL(), &status) != nil || status.ArchiveHeight < height {
			if time.Sleep(50 * time.Millisecond); ctx.Err() != nil {
				return ctx.Err()
			}
		}
		return use()
	})
}

func (c *loadedChain) follow(ctx context.Context, entries int, args []string) (cost, error) {
	return c.measure(ctx, append([]string{"follow"}, args...), func(output io.Reader) error {
		return awaitLines(bufio.NewScanner(output), `{"stream"`, entries)
	})
}

// measure runs the program until use returns. Its cost is its processor time and its peak of resident memory.
func (c *loadedChain) measure(ctx context.Context, args []string, use func(output io.Reader) error) (cost, error) {
	var log strings.Builder
	cmd := exec.CommandContext(ctx, c.program, append(args, "--home", c.home)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "DBUS_SESSION_BUS_ADDRESS=disabled:"), &log
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return cost{}, err
	}
	var peak uint64
	if err = use(output); err == nil {
		peak, err = peakResident(cmd.Process.Pid)
	}
	if err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil {
		return cost{}, fmt.Errorf("%s: %w\n%s", args[0], err, &log)
	}
	return cost{time: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), bytes: peak}, nil
}

// peakResident needs Linux. The portable figure would include this process's memory, which a child has until its exec.
func peakResident(pid int) (uint64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var kibibytes uint64
	_, figure, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(figure, &kibibytes)
	return kibibytes << 10, err
}
