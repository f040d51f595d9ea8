package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

func listenerParkedCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "parked NAME",
		Short:   "Print the entries that a listener set aside, with their IDs",
		Example: cmdline.Examples("listener parked ticks"),
		Args:    cobra.ExactArgs(1),
		RunE: withListeners(func(cmd *cobra.Command, args []string, server *listener.Client, out *printer) error {
			for parked, err := range server.Parked(cmd.Context(), args[0]) {
				switch {
				case err != nil:
				case out.json:
					err = out.object(parked)
				default:
					fmt.Fprintf(out, "ID %d  (%s)  ", parked.ID, printable([]byte(parked.Reason))) // A failed write fails the next one too.
					err = out.entry(parked.Entry)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}),
	}
}

func listenerReplayCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "replay NAME [ID...]",
		Short:   "Deliver some parked entries again, or all",
		Example: cmdline.Examples("listener replay ticks", "listener replay ticks 3 4"),
		Args:    cobra.MinimumNArgs(1),
		RunE: onParked(func(server *listener.Client, ctx context.Context, name string, ids ...int64) (listener.Info, error) {
			if len(ids) == 0 {
				return server.Replay(ctx, name)
			}
			return server.ReplayEntries(ctx, name, ids...)
		}),
	}
}

func listenerDiscardCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "discard NAME ID...",
		Short:   "Remove parked entries for good",
		Example: cmdline.Examples("listener discard ticks 3 4"),
		Args:    cobra.MinimumNArgs(2),
		RunE:    onParked((*listener.Client).Discard),
	}
}

func onParked(act func(*listener.Client, context.Context, string, ...int64) (listener.Info, error)) func(*cobra.Command, []string) error {
	return withListener(func(cmd *cobra.Command, args []string, server *listener.Client) (info listener.Info, err error) {
		ids := make([]int64, len(args)-1)
		for i, text := range args[1:] {
			if ids[i], err = strconv.ParseInt(text, 10, 64); err != nil {
				return info, usagef("%.40q is not the ID of a parked entry; \"listener parked\" shows those", text)
			}
		}
		return act(server, cmd.Context(), args[0], ids...)
	})
}

func listenerSkipCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "skip NAME STREAM SEQUENCE",
		Short: "Park the entry that blocks a listener",
		Long: `Park the entry that blocks a listener, which then goes on without it.

The entry must be in the batches that are due; "listener show" names the first as its last error.
It can be replayed or discarded later.`,
		Example: cmdline.Examples("listener skip bids dex/trades 41"),
		Args:    cobra.ExactArgs(3),
		RunE: withListener(func(cmd *cobra.Command, args []string, server *listener.Client) (listener.Info, error) {
			sequence, err := strconv.ParseUint(args[2], 10, 63)
			if err != nil {
				return listener.Info{}, usagef("the sequence %.40q is not a whole number", args[2])
			}
			return server.Skip(cmd.Context(), args[0], listener.EntryID{Stream: args[1], Sequence: sequence})
		}),
	}
}
