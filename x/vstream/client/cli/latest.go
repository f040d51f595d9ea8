package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

// suspectAge is the age of a newest header that is worth a warning.
const suspectAge = time.Minute

func latestCommand() *cobra.Command {
	const flagMaxAge = "max-age"
	cmd := &cobra.Command{
		Use:   "latest ID...",
		Short: "Print the newest entry of each stream, verified and all at one height",
		Long: `Print the newest entry of each stream, verified and all at one height.

A value that was just committed is shown: that takes the next header, so it may wait for one block.
The exit status is 6 if a stream is proved not to exist, and 5 if no source passes verification.`,
		Example: cmdline.Examples("latest ticker/blocks", "latest dex/book dex/trades --max-age 30s -o json"),
		Args:    cobra.MinimumNArgs(1),
		RunE: reading(func(cmd *cobra.Command, ids []string) error {
			out, err := newPrinter(cmd)
			if err != nil {
				return err
			}
			reader, err := dial(cmd, ids, func(config *client.Config) {
				if cmd.Flags().Changed(flagMaxAge) {
					config.MaxAge, _ = cmd.Flags().GetDuration(flagMaxAge)
				}
			})
			if err != nil {
				return err
			}
			defer reader.Close()
			snapshot, err := reader.Snapshot(cmd.Context(), ids...)
			if err != nil {
				return err
			}
			if header := snapshot.Header; header != nil && time.Since(header.Time) > suspectAge {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: the newest header, at height %d, is %s old: the chain has stopped, or the sources are behind\n",
					header.Height, time.Since(header.Time).Round(time.Second))
			}

			var problems []error
			for _, id := range ids {
				entry, err := snapshot.Latest(id)
				if err == nil {
					err = out.entry(entry)
				}
				problems = append(problems, err)
			}
			return errors.Join(append(problems, out.Flush())...)
		}),
	}
	cmd.Flags().Duration(flagMaxAge, 0, "fail if the newest header is older than this (default: no limit)")
	AddReaderFlags(cmd)
	addOutputFlag(cmd)
	return cmd
}
