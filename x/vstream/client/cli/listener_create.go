package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

const (
	flagFilters     = "filters"
	maxFiltersBytes = 1 << 20
)

// listenerFilterFlags give one filter, or a file of several.
type listenerFilterFlags struct {
	filter.Filter
	where []string
	file  string
}

func listenerCreateCommand() *cobra.Command {
	var (
		definition listener.Definition
		selection  listenerFilterFlags
		since      cmdline.Time
	)
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a listener and start it",
		Long: `Make a listener and start it. Creating the same one again changes nothing.

Name its streams with --stream and --prefix, narrowed by --kind and --where, or give --filters a JSON
file with one filter or an array of up to 16, any of which may match:

  [{"prefixes": ["dex/"], "where": [{"field": "bid.price", "op": ">=", "value": 10}]}]`,
		Example: cmdline.Examples("listener create ticks --stream ticker/blocks",
			"listener create bids --prefix dex/ --where 'bid.price >= 10' --max-deliveries 5",
			"listener create audit --filters audit.json --from-height 1200",
			"listener create recent --prefix dex/ --since 2026-01-02"),
		Args: cobra.ExactArgs(1),
		RunE: withListeners(func(cmd *cobra.Command, args []string, server *listener.Client, out *printer) (err error) {
			definition.Name, definition.Since = args[0], since.Time
			if cmd.Flags().Changed(flagFilters) && selection.file == "" {
				return usagef("--%s needs a file, or - for standard input", flagFilters)
			}
			if definition.Filters, err = selection.filters(cmd.InOrStdin()); err != nil {
				return err
			}
			if definition.Options.BatchSize == 0 || definition.Options.AckTimeout == 0 {
				return usagef("--batch-size and --ack-timeout must be above zero")
			}
			info, err := server.Create(cmd.Context(), definition)
			if err != nil {
				return err
			}
			return out.listener(info)
		}),
	}
	set, options := cmd.Flags(), &definition.Options
	set.StringArrayVar(&selection.Streams, "stream", nil, "deliver the stream `ID`; may be repeated")
	set.StringArrayVar(&selection.Prefixes, flagPrefix, nil, "deliver all streams whose ID starts with `P`; may be repeated")
	set.StringSliceVar(&selection.Kinds, "kind", nil, "deliver only these `KINDS`: update, finish, fail")
	set.StringArrayVar(&selection.where, "where", nil, "deliver only JSON values for which `'FIELD OP VALUE'` holds; may be repeated")
	set.StringVar(&selection.file, flagFilters, "", "read the filters from a JSON `FILE`, or - for standard input")
	set.Int64Var(&definition.FromHeight, flagFromHeight, 0, "start with the block at height `H` (default: the start of the archive)")
	set.Var(&since, "since", "start with the first block at or after `TIME`, such as 2026-01-02 or 2026-01-02T15:04:05Z")
	set.IntVar(&options.BatchSize, "batch-size", 100, "send at most `N` entries in a batch")
	set.DurationVar((*time.Duration)(&options.AckTimeout), "ack-timeout", 30*time.Second, "send a batch again if it is not answered in this time")
	set.StringVar((*string)(&options.OnGap), "on-gap", string(listener.BlockStream),
		"`policy` where the archive lacks entries: block_stream waits for them, report sends a notice and goes on")
	set.IntVar(&options.MaxDeliveries, "max-deliveries", 0, "park an entry that fails `N` times (default: never give up)")
	for _, other := range []string{"stream", flagPrefix, "kind", "where"} {
		cmd.MarkFlagsMutuallyExclusive(flagFilters, other)
	}
	cmd.MarkFlagsMutuallyExclusive(flagFromHeight, "since")
	cmd.MarkFlagsOneRequired("stream", flagPrefix, flagFilters)
	return cmd
}

func (f listenerFilterFlags) filters(stdin io.Reader) ([]filter.Filter, error) {
	if f.file != "" {
		return readFilters(f.file, stdin)
	}
	for _, text := range f.where {
		clause, err := filter.ParseClause(text)
		if err != nil {
			return nil, usagef("--where: %w", err)
		}
		f.Where = append(f.Where, clause)
	}
	return []filter.Filter{f.Filter}, nil
}

func readFilters(path string, stdin io.Reader) (filters []filter.Filter, err error) {
	var text []byte
	if path != "-" {
		text, err = textfile.Read(path, maxFiltersBytes)
	} else if text, err = io.ReadAll(io.LimitReader(textfile.NewReader(stdin), maxFiltersBytes+1)); len(text) > maxFiltersBytes {
		err = fmt.Errorf("the filters are larger than the limit of %d bytes", maxFiltersBytes)
	}
	if err != nil {
		return nil, err
	}
	if filters, err = filter.Parse(text); err == nil {
		_, err = filter.Compile(filters...)
	}
	if err != nil {
		return nil, usagef("--%s %s: %w", flagFilters, path, err)
	}
	return filters, nil
}
