package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/cosmos/cosmos-sdk/client/flags"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

func historyCommand() *cobra.Command {
	const flagFrom = "from-sequence"
	var (
		height          int64
		sequence, limit uint64
		period          periodFlags
		txHash          bool
	)
	cmd := &cobra.Command{
		Use:   "history ID",
		Short: "Print a stream's verified entries, newest first",
		Long: `Print a stream's verified entries, newest first, through those that a fork inherited.

Where no source has the rest, it prints all that it can reach and exits with status 4. The status
is 7 if the chain has not reached --height.

` + timeHelp + `
With --height or --from-sequence too, it prints the entries that all of them allow.`,
		Example: cmdline.Examples("history ticker/blocks --limit 10", "history oracle/price/atom --height 5000",
			"history dex/trades --since 2026-01-02 --until 2026-01-03"),
		Args: cobra.ExactArgs(1),
		RunE: reading(func(cmd *cobra.Command, ids []string) (err error) {
			if err := period.validate(); err != nil {
				return err
			}
			options := []client.HistoryOption{client.HistoryBetween(period.since.Time, period.until.Time)}
			if height != 0 {
				options = append(options, client.FromHeight(height))
			}
			if sequence != 0 {
				options = append(options, client.FromSequence(sequence))
			}
			out, err := newPrinter(cmd)
			if err != nil {
				return err
			}
			reader, err := dial(cmd, ids)
			if err != nil {
				return err
			}
			defer reader.Close()

			show := out.entry
			if txHash {
				finder, err := newTxFinder(cmd, reader, ids[0])
				if err != nil {
					return err
				}
				defer func() { finder.stopCells() }()
				show = func(e client.Entry) error { return finder.print(cmd.Context(), out, e) }
			}

			var count uint64
			for entry, err := range reader.History(cmd.Context(), ids[0], options...) {
				if err == nil {
					err = errors.Join(show(entry), out.Flush())
				}
				if count++; err != nil || count == limit {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().Int64Var(&height, flags.FlagHeight, 0, "start with the entry that was newest after block `H` (default: the newest)")
	cmd.Flags().Uint64Var(&sequence, flagFrom, 0, "start with the entry of sequence `N`")
	cmd.Flags().Uint64Var(&limit, flagLimit, 0, "stop after `N` entries (default: no limit)")
	cmd.Flags().BoolVar(&txHash, flagTxHash, false, "add each entry's transaction, unverified, where a node's index has it")
	period.add(cmd.Flags())
	AddReaderFlags(cmd)
	addOutputFlag(cmd)
	return cmd
}
