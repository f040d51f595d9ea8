package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

const (
	flagFilters     = "filters"
	flagWebhook     = "webhook"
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
		definition  listener.Definition
		selection   listenerFilterFlags
		since       cmdline.Time
		from, after string
	)
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a listener and start it",
		Long: `Make a listener and start it. Creating the same one again changes nothing.

Name its streams with --stream and --prefix, narrowed by --kind and --where, or give --filters a JSON
file with one filter or an array of up to 16, any of which may match:

  [{"prefixes": ["dex/"], "where": [{"field": "bid.price", "op": ">=", "value": 10}]}]

With --webhook the server POSTs the batches itself. The secret that signs them is printed this once.`,
		Example: cmdline.Examples("listener create ticks --stream ticker/blocks",
			"listener create bids --prefix dex/ --where 'bid.price >= 10' --max-deliveries 5",
			"listener create audit --filters audit.json --from-height 1200",
			"listener create recent --prefix dex/ --since 2026-01-02",
			"listener create trades --stream dex/trades --after 41 --webhook https://hooks.example.com/trades",
			"listener create index --prefix dex/ --partitions 4 --window 8"),
		Args: cobra.ExactArgs(1),
		RunE: withListener(func(cmd *cobra.Command, args []string, server *listener.Client) (info listener.Info, err error) {
			definition.Name, definition.Since = args[0], since.Time
			if definition.Filters, err = selection.filters(cmd, nil); err != nil {
				return info, err
			}
			if err := cmp.Or(checkOptionFlags(cmd.Flags(), definition.Options), setStart(cmd.Flags(), &definition, from, after)); err != nil {
				return info, err
			}
			return server.Create(cmd.Context(), definition)
		}),
	}
	set := cmd.Flags()
	selection.addFlags(cmd)
	addOptionFlags(set, &definition.Options)
	set.StringVar(&from, flagFromHeight, "", "start with the block at `HEIGHT`, or with the \"next\" (default: the start of the archive)")
	set.Var(&since, "since", "start with the first block at or after `TIME`, such as 2026-01-02 or 2026-01-02T15:04:05Z")
	set.StringVar(&after, flagAfter, "", "start after the entry `[STREAM:]SEQUENCE`; other streams start with its block")
	cmd.MarkFlagsMutuallyExclusive(flagFromHeight, "since", flagAfter)
	cmd.MarkFlagsOneRequired("stream", flagPrefix, flagFilters)
	return cmd
}

func setStart(set *pflag.FlagSet, d *listener.Definition, from, after string) (err error) {
	if d.FromNext = from == "next"; !d.FromNext && set.Changed(flagFromHeight) {
		if d.FromHeight, err = strconv.ParseInt(from, 10, 64); err != nil {
			return usagef("--%s is %.40q; give a height, or next", flagFromHeight, from)
		}
	}
	if !set.Changed(flagAfter) {
		return nil
	}
	colon := strings.LastIndex(after, ":")
	if only := d.Filters[0]; colon >= 0 {
		d.After.Stream = after[:colon]
	} else if len(d.Filters) == 1 && len(only.Streams) == 1 && len(only.Prefixes) == 0 {
		d.After.Stream = only.Streams[0]
	}
	if d.After.Sequence, err = strconv.ParseUint(after[colon+1:], 10, 63); err != nil || d.After.Stream == "" {
		return usagef("--%s is %.300q; give STREAM:SEQUENCE, or only the sequence if the listener has one stream", flagAfter, after)
	}
	return nil
}

func addOptionFlags(set *pflag.FlagSet, o *listener.Options) {
	duration := func(value *listener.Duration, name, usage string) {
		set.DurationVar((*time.Duration)(value), name, 0, usage)
	}
	set.IntVar(&o.BatchSize, "batch-size", 0, "send at most `N` entries in a batch (a new listener: 100)")
	set.IntVar(&o.Window, "window", 0, "keep up to `N` batches of each partition in flight (a new listener: 1)")
	set.IntVar(&o.Partitions, "partitions", 0, "spread the streams over `N` places, for so many consumers at once (a new listener: 1)")
	set.StringVar(&o.Webhook.URL, flagWebhook, "", "have the server POST each batch to `URL`, which its --webhook-allow must allow")
	set.StringVar((*string)(&o.OnGap), "on-gap", "",
		"`policy` where the archive lacks entries: block_stream waits for them, report sends a notice and goes on (a new listener: block_stream)")
	set.IntVar(&o.MaxDeliveries, "max-deliveries", 0, "park an entry that fails `N` times; with 0 never give up (a new listener: 0)")
	duration(&o.AckTimeout, "ack-timeout", "send a batch again if it is not answered in this time (a new listener: 30s)")
	duration(&o.RetryDelay, "retry-delay", "pause so long before a batch comes again, and double that with each failure (a new listener: 250ms)")
	duration(&o.MaxRetryDelay, "max-retry-delay", "never pause for longer (a new listener: 30s)")
}

// checkOptionFlags refuses what was given, but would pass for a default.
func checkOptionFlags(set *pflag.FlagSet, o listener.Options) error {
	if set.Changed(flagWebhook) && o.Webhook.URL == "" {
		return usagef("--%s needs a URL", flagWebhook)
	}
	for _, name := range []string{"batch-size", "window", "partitions", "ack-timeout", "retry-delay", "max-retry-delay"} {
		if flag := set.Lookup(name); flag.Changed && strings.TrimSuffix(flag.Value.String(), "s") == "0" {
			return usagef("--%s must be above zero", name)
		}
	}
	return nil
}

// filterParts are the flags that each give a part of one filter.
var filterParts = []string{"stream", flagPrefix, "kind", "where"}

func (f *listenerFilterFlags) addFlags(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringArrayVar(&f.Streams, "stream", nil, "deliver the stream `ID`; may be repeated")
	set.StringArrayVar(&f.Prefixes, flagPrefix, nil, "deliver all streams whose ID starts with `P`; may be repeated")
	set.StringSliceVar(&f.Kinds, "kind", nil, "deliver only these `KINDS`: update, finish, fail")
	set.StringArrayVar(&f.where, "where", nil, "deliver only JSON values for which `'FIELD OP VALUE'` holds; may be repeated")
	set.StringVar(&f.file, flagFilters, "", "read the filters from a JSON `FILE`, or - for standard input")
	for _, part := range filterParts {
		cmd.MarkFlagsMutuallyExclusive(flagFilters, part)
	}
}

func (f *listenerFilterFlags) given(set *pflag.FlagSet) bool {
	return set.Changed(flagFilters) || slices.ContainsFunc(filterParts, set.Changed)
}

// filters returns those that the flags give. A part that they don't is taken from the present filter, if there is one.
func (f *listenerFilterFlags) filters(cmd *cobra.Command, present []filter.Filter) ([]filter.Filter, error) {
	set := cmd.Flags()
	switch {
	case set.Changed(flagFilters) && f.file == "":
		return nil, usagef("--%s needs a file, or - for standard input", flagFilters)
	case f.file != "":
		return readFilters(f.file, cmd.InOrStdin())
	case len(present) > 1:
		return nil, usagef("the listener has %d filters, so give all of them with --%s", len(present), flagFilters)
	case len(present) == 1:
		if !set.Changed("stream") && !set.Changed(flagPrefix) {
			f.Streams, f.Prefixes = present[0].Streams, present[0].Prefixes
		}
		if !set.Changed("kind") {
			f.Kinds = present[0].Kinds
		}
		if !set.Changed("where") {
			f.Where = present[0].Where
		} else if slices.Equal(f.where, []string{""}) {
			f.where = nil
		}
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
