package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

const (
	flagExec = "exec"
	// answerGrace is how long an interrupt waits for a handled batch's answer.
	answerGrace = 3 * time.Second
	// extendBy is the time that a running command asks for, three times in each such period.
	extendBy = 15 * time.Second
)

type consumeFlags struct {
	command string
	limit   uint64
	extend  time.Duration
	outages []int
}

func listenerConsumeCommand() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume NAME",
		Short: "Print a listener's entries, or give them to a command, and acknowledge them",
		Long: `Print a listener's entries, and acknowledge each batch once it is written. It reconnects by itself.

With --exec, "sh -c CMD" runs for each batch, with the entries as JSON lines on its standard input, and
VSTREAM_LISTENER and VSTREAM_DELIVERY (1 for a first try) in its environment. Exit status 0 acknowledges
the batch. After any other it comes again, and 126 or 127 (no such program) also ends this command.
A status in --outage-status does not count toward the listener's max-deliveries.

With --exec, or with a file as the output, a run that is killed may get its last batch again, but never
leaves one out. A pipe is not safe: what is in it counts as handled, and is lost if its reader crashes.

A listener that reports gaps adds lines such as
{"gap":{"stream":"dex/trades","first_sequence":4,"last_sequence":9}}.`,
		Example: cmdline.Examples("listener consume ticks >> ticks.jsonl", "listener consume bids --exec ./load-bids.sh"),
		Args:    cobra.ExactArgs(1),
		RunE: withListeners(func(cmd *cobra.Command, args []string, server *listener.Client, out *printer) error {
			if cmd.Flags().Changed(flagExec) && strings.TrimSpace(f.command) == "" {
				return usagef("--%s needs a command; an empty one would acknowledge everything unread", flagExec)
			}
			if f.command == "" {
				warnOfPipe(cmd, "give that program to --"+flagExec+", or write to a file")
			}
			err := f.run(cmd, args[0], server, out)
			if cmd.Context().Err() != nil {
				return nil // an interrupt is how consuming usually ends
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&f.command, flagExec, "", "give each batch to the shell command `CMD`")
	cmd.Flags().Uint64Var(&f.limit, flagLimit, 0, "stop after the batch that brings the acknowledged entries to `N` (default: no limit)")
	cmd.Flags().DurationVar(&f.extend, "extend", 10*time.Minute, "keep a batch from timing out while its command has run for less than this")
	cmd.Flags().IntSliceVar(&f.outages, "outage-status", []int{6, 7, 28, 75},
		"exit `STATUSES` that mean an outage, not a bad entry: by default curl's for a host that is down, and EX_TEMPFAIL")
	return cmd
}

func (f consumeFlags) run(cmd *cobra.Command, name string, server *listener.Client, out *printer) error {
	answers, giveUp := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer giveUp()
	defer context.AfterFunc(cmd.Context(), func() { time.AfterFunc(answerGrace, giveUp) })()

	var acknowledged uint64
	for batch, err := range server.Consume(cmd.Context(), name) {
		if err != nil {
			return err
		}
		if f.command != "" {
			err = f.execute(cmd, name, batch)
		} else if err = out.batch(batch); err == nil {
			err = out.sync()
		}
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && cmd.Context().Err() == nil {
			if status := exit.ExitCode(); status == 126 || status == 127 { // the shell's own
				return fmt.Errorf("--%s: the shell could not run the command (exit status %d)", flagExec, status)
			}
			cmd.PrintErrf("warning: the command failed on delivery %d (%v)\n", batch.Delivery, err)
			refuse := batch.Fail
			if slices.Contains(f.outages, exit.ExitCode()) {
				refuse = batch.Postpone
			}
			_ = refuse(answers, err.Error()) // It comes again either way.
			continue
		}
		if err != nil {
			return err
		}
		if err := batch.Ack(answers); err != nil {
			cmd.PrintErrf("warning: the last batch may come again: %v\n", err)
			continue
		}
		if acknowledged += uint64(len(batch.Entries)); f.limit > 0 && acknowledged >= f.limit {
			break
		}
	}
	return nil
}

func (f consumeFlags) execute(cmd *cobra.Command, name string, batch *listener.Batch) error {
	var input bytes.Buffer
	if err := (&printer{Writer: bufio.NewWriter(&input), json: true}).batch(batch); err != nil {
		return err
	}
	shell := exec.CommandContext(cmd.Context(), "sh", "-c", f.command)
	shell.Stdin, shell.Stdout, shell.Stderr = &input, cmd.OutOrStdout(), cmd.ErrOrStderr()
	shell.Env = append(os.Environ(), "VSTREAM_LISTENER="+name, "VSTREAM_DELIVERY="+strconv.Itoa(batch.Delivery))
	shell.Cancel, shell.WaitDelay = func() error { return shell.Process.Signal(os.Interrupt) }, answerGrace
	running, ended := context.WithTimeout(cmd.Context(), f.extend)
	defer ended()
	go keepInFlight(running, batch)
	err := shell.Run()
	if shell.ProcessState != nil && shell.ProcessState.Success() {
		return nil // even if it was interrupted, or left a child holding its output
	}
	return err
}

// keepInFlight extends a batch's time until the context ends, by its deadline at the latest. It
// asks for little at once, so that the batch soon goes to another consumer if this one freezes.
func keepInFlight(ctx context.Context, batch *listener.Batch) {
	deadline, _ := ctx.Deadline()
	for ctx.Err() == nil && batch.Extend(ctx, max(min(extendBy, time.Until(deadline)), time.Millisecond)) == nil {
		_ = retry.Sleep(ctx, extendBy/3) // The loop looks at the context.
	}
}
