// Package cli holds the commands that read and publish streams, for vstreamd and for
// any chain's own binary, which adds them all with [Mount].
//
// [ExitCode] gives the process's exit status for a command's error:
// 2 usage, 3 a followed stream failed, 4 a gap
// in history, 5 verification failed with no honest source left, 6 no such stream,
// 7 a height that the chain has not reached.
package cli

import "github.com/spf13/cobra"

// ReaderCommands returns latest, follow, history, trust, prove and verify. They take the
// home folder from the root command's --home flag.
func ReaderCommands() []*cobra.Command {
	return []*cobra.Command{latestCommand(), followCommand(), historyCommand(), trustCommand(), proveCommand(), verifyCommand()}
}
