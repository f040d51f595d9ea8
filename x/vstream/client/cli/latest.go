package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
)

// suspectAge is the age of a newest header that is worth a warning.
const suspectAge = time.Minute

func latestCommand() *cobra.Command {
	const flagMaxAge = "max-age"
	var prefixes []string
	cmd := &cobra.Command{
		Use:   "latest [ID...] [--prefix P]",
		Short: "Print the newest entry of each stream, verified and all at one height",
		Long: `Print the newest entry of each stream, verified and all at one height.

With --prefix it prints every stream whose ID starts so, in order, and proves that there is no other.
A value that was just committed is shown: that takes the next header, so it may wait for one block.
The exit status is 6 if a stream is proved not to exist, and 5 if no source passes verification.`,
		Example: cmdline.Examples("latest ticker/blocks", "latest dex/book dex/trades --max-age 30s -o json", "latest --prefix oracle/price/"),
		Args:    cobra.ArbitraryArgs,
		RunE: reading(func(cmd *cobra.Command, ids []string) error {
			if len(ids)+len(prefixes) == 0 {
				return usagef("name a stream by its ID, or many with --%s", flagPrefix)
			}
			if _, err := filter.CompileStrict(filter.Filter{Prefixes: prefixes}); err != nil && len(prefixes) > 0 {
				return usagef("%w", err)
			}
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
			snapshot, err := reader.List(cmd.Context(), prefixes, ids...)
			if err != nil {
				return err
			}
			if header := snapshot.Header; header != nil && time.Since(header.Time) > suspectAge {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: the newest header, at height %d, is %s old: the chain has stopped, or the sources are behind\n",
					header.Height, time.Since(header.Time).Round(time.Second))
			}

			var problems []error
			listed := slices.DeleteFunc(snapshot.Streams(), func(id string) bool { return slices.Contains(ids, id) })
			if len(ids)+len(listed) == 0 {
				fmt.Fprintf(cmd.ErrOrStderr(), "there is no stream under %q at height %d\n", prefixes, snapshot.Height)
			}
			for _, id := range slices.Concat(ids, listed) {
				entry, err := snapshot.Latest(id)
				if err == nil {
					err = out.entry(entry)
				}
				problems = append(problems, err)
			}
			return errors.Join(append(problems, out.Flush())...)
		}),
	}
	cmd.Flags().StringArrayVar(&prefixes, flagPrefix, nil, "print every stream whose ID starts with `P`; repeatable")
	cmd.Flags().Duration(flagMaxAge, 0, "fail if the newest header is older than this (default: no limit)")
	AddReaderFlags(cmd)
	addOutputFlag(cmd)
	return cmd
}
