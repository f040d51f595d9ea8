package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

func listenerUpdateCommand() *cobra.Command {
	var (
		selection listenerFilterFlags
		options   listener.Options
		reset     int64
	)
	cmd := &cobra.Command{
		Use:   "update NAME",
		Short: "Change a listener's options or filters, and keep its place",
		Long: `Change a listener's options or filters, and keep its place, inside a block too. What is not given stays.

--stream and --prefix replace the streams of its filter, --kind the kinds, and --where the clauses; an empty
--kind or --where removes them. --filters replaces all filters. New filters do not go back over what the
listener has passed. Batches that are in flight come again.

Each partition has a place of its own, so --partitions needs --reset. The height after the checkpoint
skips no block, but a reset forgets gaps and parked entries.`,
		Example: cmdline.Examples("listener update bids --window 8 --max-deliveries 5", "listener update bids --where 'bid.price >= 20'",
			"listener update bids --partitions 4 --reset 1201", "listener update bids --webhook ''"),
		Args: cobra.ExactArgs(1),
		RunE: withListener(func(cmd *cobra.Command, args []string, server *listener.Client) (info listener.Info, err error) {
			set := cmd.Flags()
			update := listener.Update{Reset: ifGiven(set, "reset", &reset), Options: givenOptions(set, &options)}
			if selection.given(set) {
				if !set.Changed(flagFilters) {
					if info, err = server.Get(cmd.Context(), args[0]); err != nil {
						return info, err
					}
				}
				if update.Filters, err = selection.filters(cmd, info.Filters); err != nil {
					return info, err
				}
			} else if update.Reset == nil && update.Options == (listener.OptionsUpdate{}) {
				return info, usagef("there is nothing to change; give an option or a filter")
			}
			return server.Update(cmd.Context(), args[0], update)
		}),
	}
	selection.addFlags(cmd)
	addOptionFlags(cmd.Flags(), &options)
	cmd.Flags().Int64Var(&reset, "reset", 0, "also deliver from `HEIGHT`, as the reset command does")
	return cmd
}

func givenOptions(set *pflag.FlagSet, o *listener.Options) listener.OptionsUpdate {
	return listener.OptionsUpdate{
		BatchSize:     ifGiven(set, "batch-size", &o.BatchSize),
		AckTimeout:    ifGiven(set, "ack-timeout", &o.AckTimeout),
		OnGap:         ifGiven(set, "on-gap", &o.OnGap),
		MaxDeliveries: ifGiven(set, "max-deliveries", &o.MaxDeliveries),
		RetryDelay:    ifGiven(set, "retry-delay", &o.RetryDelay),
		MaxRetryDelay: ifGiven(set, "max-retry-delay", &o.MaxRetryDelay),
		Window:        ifGiven(set, "window", &o.Window),
		Partitions:    ifGiven(set, "partitions", &o.Partitions),
		Webhook:       ifGiven(set, flagWebhook, &o.Webhook),
	}
}

func ifGiven[T any](set *pflag.FlagSet, flag string, value *T) *T {
	if !set.Changed(flag) {
		return nil
	}
	return value
}
