package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cosmos/cosmos-sdk/client"
	servercmd "github.com/cosmos/cosmos-sdk/server/cmd"

	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

const exitUsage = 2

// usageError is a mistake in the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }
func (usageError) ExitCode() int   { return exitUsage }

// abort is thrown where the SDK offers no way to return an error.
type abort struct{ error }

// Run runs a command line, reports any error on standard error and returns the exit status:
// that of the error's ExitCode method if it has one, 2 for a mistake in usage, and otherwise 1.
func Run(args []string) int {
	root, err := NewRoot()
	cmd := root
	if err == nil {
		cmd, err = execute(root, args)
	}
	if err == nil {
		return 0
	}
	err = explain(cmd, err)
	status := cli.ExitCode(err)
	fmt.Fprintln(os.Stderr, "Error:", strings.TrimSpace(sourcePosition.ReplaceAllString(err.Error(), "")))
	if status == exitUsage {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return status
}

// sourcePosition is what the SDK's errors add to their text when fmt.Errorf wraps them.
var sourcePosition = regexp.MustCompile(` \[[^][]+/errors\.go:\d+\]`)

func execute(root *cobra.Command, args []string) (cmd *cobra.Command, err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abort:
			cmd, err = root, cause.error
		default:
			panic(cause)
		}
	}()

	// Cobra's complaints about flags, arguments and names have no type. They are the errors that
	// no command returned.
	commandFailed := false
	root.InitDefaultCompletionCmd()
	walk(root, func(cmd *cobra.Command) {
		refuseUnknownSubcommands(cmd)
		for _, step := range []*runFunc{&cmd.PersistentPreRunE, &cmd.PreRunE, &cmd.RunE, &cmd.PostRunE, &cmd.PersistentPostRunE} {
			if run := *step; run != nil {
				*step = func(cmd *cobra.Command, args []string) error {
					err := run(cmd, args)
					commandFailed = err != nil
					return err
				}
			}
		}
	})
	root.SetArgs(args)
	cmd, err = root.ExecuteContextC(servercmd.CreateExecuteContext(context.Background()))
	if err != nil && !commandFailed {
		err = usageError{err}
	}
	return cmd, err
}

type runFunc = func(*cobra.Command, []string) error

// refuseUnknownSubcommands makes a command that only groups others print its help when it is
// given nothing, and fail when given anything else. Left alone, some would succeed.
func refuseUnknownSubcommands(cmd *cobra.Command) {
	// The SDK's groups are runnable only to complain. One of ours may do work of its own.
	worksItself := cmd.Runnable() && topCommand(cmd).GroupID == streamGroup
	if !cmd.HasParent() || !cmd.HasSubCommands() || worksItself {
		return
	}
	// The flags are those of the command that was meant, so the name is the better complaint.
	cmd.DisableFlagParsing, cmd.FParseErrWhitelist.UnknownFlags = false, true
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = client.ValidateCmd // Cobra checks the arguments of runnable commands only.
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return pflag.ErrHelp
		}
		message := fmt.Sprintf("unknown command %q for %q", args[0], cmd.CommandPath())
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			message += "; did you mean " + strings.Join(near, " or ") + "?"
		}
		return errors.New(message)
	}
}
