// Package cmdline holds what the reader's and the server's commands share.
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
