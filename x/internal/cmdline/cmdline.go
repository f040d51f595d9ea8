// Package cmdline holds what the commands of the reader, the server and the relayer share: the
// loader of settings files, and the flags that say how a node or server is reached.
package cmdline

import (
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"
	"github.com/cosmos/cosmos-sdk/version"
)

// Examples formats command lines for a command's help.
func Examples(lines ...string) string {
	prefix := "  " + version.AppName + " "
	return prefix + strings.Join(lines, "\n"+prefix)
}

// Home returns a command's home folder: the --home that was given, or the client
// context's, or the flag's default. It is "" if the binary has none of them.
func Home(cmd *cobra.Command) string {
	home := sdkclient.GetClientContextFromCmd(cmd).HomeDir
	if flag := cmd.Flag(flags.FlagHome); flag != nil && (flag.Changed || home == "") {
		return flag.Value.String()
	}
	return home
}

// IsTerminal reports whether output goes to a person.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

type usageError struct{ error }

func (e usageError) Error() string { return redact(e.error.Error()) }
func (e usageError) Unwrap() error { return e.error }
func (usageError) ExitCode() int   { return 2 }

// Usage gives an error the exit status of a mistake in the command line. It may quote an
// argument, but shows no more of a URL than [redact] does.
func Usage(err error) error { return usageError{err} }

// Node returns the address of a command with a single --node: the one given, or else that of
// client.toml, or else the flag's default.
func Node(cmd *cobra.Command) string {
	flag := cmd.Flag(flags.FlagNode)
	if configured := sdkclient.GetClientContextFromCmd(cmd).NodeURI; !flag.Changed && configured != "" {
		return configured
	}
	return flag.Value.String()
}
