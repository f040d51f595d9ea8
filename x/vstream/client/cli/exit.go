package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

const (
	exitStreamFailed = 3
	exitGap          = 4
	exitVerification = 5
	exitNotFound     = 6
	exitFutureHeight = 7
)

type exitError struct {
	error
	status int
}

func (e exitError) Unwrap() error { return e.error }
func (e exitError) ExitCode() int { return e.status }

// ExitCode returns the exit status for a command's error: 0 for none, that of its
// ExitCode method if it has one, and otherwise 1.
func ExitCode(err error) int {
	var coded interface{ ExitCode() int }
	switch {
	case err == nil:
		return 0
	case errors.As(err, &coded) && coded.ExitCode() > 0:
		return coded.ExitCode()
	}
	return 1
}

func usagef(format string, args ...any) error {
	return cmdline.Usage(fmt.Errorf(format, args...))
}

// WithExitCode gives an error from the client the exit status that its kind has.
func WithExitCode(err error) error {
	switch {
	case errors.Is(err, client.ErrGap):
		return exitError{err, exitGap}
	case errors.Is(err, client.ErrVerification):
		return exitError{err, exitVerification}
	case errors.Is(err, client.ErrNotFound):
		return exitError{err, exitNotFound}
	case errors.Is(err, client.ErrFutureHeight):
		return exitError{err, exitFutureHeight}
	case errors.Is(err, client.ErrBadRequest) && !errors.Is(err, client.ErrBadCursor):
		return cmdline.Usage(err)
	case errors.Is(err, client.ErrTrustExpired):
		return fmt.Errorf("%w with the command \"trust set\"", err)
	}
	return err
}

// reading adapts a command's body, adding exit statuses to its errors.
func reading(run func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error { return WithExitCode(run(cmd, args)) }
}
