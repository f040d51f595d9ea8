package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
)

const (
	flagLossy    = "lossy"
	flagCursor   = "cursor"
	flagSkipGaps = "skip-gaps"
)

type followFlags struct {
	after, limit    uint64
	lossy, skipGaps bool
	cursorPath      string
	filters         filterFlags
	period          periodFlags
}

func followCommand() *cobra.Command {
	var f followFlags
	cmd := &cobra.Command{
		Use:   "follow [ID...] [--prefix P]",
		Short: "Print every verified entry of the streams, in order, and then new ones as they come",
		Long: `Print every verified entry of the streams, in order, and then new ones as they come.

It starts at sequence 1, waits for a stream that does not exist yet, outlasts outages, and ends when
all its streams have. The exit status is 3 if one of them failed, 4 if no source has part of the
history, and 5 if no source passes verification.

With --prefix it also follows every stream whose ID starts so, block by block, and only --until
ends that. It takes a stream server, and the journal proves that the server left nothing out. It starts
with the first entry ever published, unless --from-height says otherwise. A stream that is also named
by ID is printed once, as if there were no prefix. --where and --kind apply to all streams.

With --prefix and --lossy it prints the newest entry of every such stream, proved complete, and then
each newer one. That works from a node too.

With --cursor it resumes after the last entry that it printed. The file is saved after printing, so
a run that is killed may print its last entries again, but never leaves one out. That holds for a
file as the output: what is in a pipe is lost if its reader crashes.

` + timeHelp + `
With --until it ends by itself, once the chain has passed that time. With --since and a saved cursor,
--after or --from-height, it starts at whichever is later. --since does not go with --from-height next.`,
		Example: cmdline.Examples("follow ticker/blocks --limit 5", "follow dex/trades --cursor trades.cursor", "follow oracle/price/atom --lossy",
			"follow --prefix dex/ --where 'bid.price >= 10' --from-height next", "follow dex/trades --since 2026-01-02 --until 2026-01-03"),
		Args: cobra.ArbitraryArgs,
		RunE: reading(func(cmd *cobra.Command, ids []string) error {
			err := f.run(cmd, slices.Compact(slices.Sorted(slices.Values(ids))))
			if stop := context.Cause(cmd.Context()); stop != nil && errors.Is(err, stop) {
				return nil // an interrupt is how following usually ends
			}
			if errors.Is(err, client.ErrGap) && !f.skipGaps {
				return fmt.Errorf("%w with --%s", err, flagSkipGaps)
			}
			return err
		}),
	}
	set := cmd.Flags()
	set.Uint64Var(&f.after, flagAfter, 0, "start after sequence `SEQ`, in each stream that has no saved cursor")
	set.Uint64Var(&f.limit, flagLimit, 0, "stop after `N` entries (default: no limit)")
	set.BoolVar(&f.lossy, flagLossy, false, "print only the newest entry each time, skipping older ones")
	set.StringVar(&f.cursorPath, flagCursor, "", "resume from `FILE`, and keep the place in it")
	set.BoolVar(&f.skipGaps, flagSkipGaps, false, "report history that no source has, and go on after it")
	f.filters.add(set)
	f.period.add(set)
	cmd.MarkFlagsMutuallyExclusive(flagLossy, flagCursor)
	AddReaderFlags(cmd)
	addOutputFlag(cmd)
	return cmd
}

func (f followFlags) run(cmd *cobra.Command, ids []string) error {
	out, err := newPrinter(cmd)
	if err != nil {
		return err
	}
	if cmd.Flags().Changed(flagCursor) && f.cursorPath == "" {
		return usagef("--%s needs a file name", flagCursor)
	}
	if err := f.period.validate(); err != nil {
		return err
	}
	if f.lossy && (f.period != (periodFlags{}) || cmd.Flags().Changed(flagFromHeight)) {
		return usagef("--%s prints only what is newest now, so it takes no --%s, --%s or --%s", flagLossy, flagSince, flagUntil, flagFromHeight)
	}
	chosen, err := f.filters.parse(cmd.Flags(), ids)
	if err != nil {
		return err
	}
	store, cursors, err := f.openCursors(cmd.Context(), chosen.cursorStreams())
	if err != nil {
		return err
	}
	if store != nil {
		warnOfPipe(cmd, "append to a file, or have that program keep its own place and give --"+flagAfter)
	}
	reader, err := dial(cmd, ids, func(config *client.Config) { config.MaxAge = 0 }) // a follower waits instead
	if err != nil {
		return err
	}
	defer reader.Close()

	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	bar := newProgressBar(cmd.ErrOrStderr())
	defer bar.clear()
	var streams []iter.Seq2[item, error]
	for _, cursor := range cursors[:len(ids)] {
		streams = append(streams, chosen.items(f.entries(ctx, reader, cursor, bar)))
	}
	if len(cursors) > len(ids) && f.lossy {
		streams = append(streams, chosen.items(listed(ctx, reader, chosen.filter.Prefixes, ids)))
	} else if len(cursors) > len(ids) {
		streams = append(streams, chosen.subscribe(ctx, reader, cursors[len(ids)], f.period, f.skipGaps, bar))
	}
	sink := entrySink{out: out, bar: bar, store: store, limit: f.limit}
	return sink.drain(ctx, streams)
}

// openCursors returns where each stream starts, and the store if there is one.
func (f followFlags) openCursors(ctx context.Context, ids []string) (client.CursorStore, []client.Cursor, error) {
	cursors := make([]client.Cursor, len(ids))
	for i, id := range ids {
		cursors[i] = client.Cursor{Stream: id, Sequence: f.after}
	}
	if f.cursorPath == "" {
		return nil, cursors, nil
	}
	file, err := client.OpenCursorFile(f.cursorPath)
	if err != nil {
		return nil, nil, err
	}
	saved, resumed := file.Streams(), false
	for i, id := range ids {
		if _, found := slices.BinarySearch(saved, id); found {
			if cursors[i], err = file.Load(ctx, id); err != nil {
				return nil, nil, err
			}
			resumed = true
		}
	}
	switch {
	case resumed:
		return file, cursors, nil
	case len(saved) > 0:
		return nil, nil, fmt.Errorf("%w file %s: it belongs to %.200s, and has none of these streams; name another file",
			client.ErrBadCursor, f.cursorPath, strings.Join(saved, ", "))
	}
	return file, cursors, file.Save(ctx) // learn now if it cannot be written
}

// entries returns one stream's entries. If the stream failed at or before the
// start, they end with the error that printing its last entry would have given.
func (f followFlags) entries(ctx context.Context, reader *client.Client, cursor client.Cursor, bar *progressBar) iter.Seq2[client.Entry, error] {
	options := []client.SinceOption{
		client.Between(f.period.since.Time, f.period.until.Time),
		client.OnProgress(func(verified, total uint64) { bar.update(cursor.Stream, verified, total) }),
	}
	if f.skipGaps {
		options = append(options, client.SkipGaps(func(gap *client.GapError) {
			bar.println(fmt.Sprintf("warning: skipping a gap: no source has sequences %d to %d of %s", gap.First, gap.Last, gap.Stream))
		}))
	}
	entries := reader.Since(ctx, cursor, options...)
	if f.lossy {
		entries = reader.Updates(ctx, cursor.Stream)
	}
	return func(yield func(client.Entry, error) bool) {
		for entry, err := range entries {
			if err == nil && entry.Sequence <= cursor.Sequence {
				continue
			}
			if !yield(entry, err) || err != nil || entry.Terminal() {
				return
			}
		}
		if last, err := f.lastEntry(ctx, reader, cursor.Stream); err != nil {
			yield(client.Entry{}, err)
		} else if last.Kind == client.KindFail {
			yield(client.Entry{}, streamFailure{last})
		}
	}
}

// listed returns the newest entries under the prefixes, apart from the streams that are followed by ID.
func listed(ctx context.Context, reader *client.Client, prefixes, ids []string) iter.Seq2[client.Entry, error] {
	return func(yield func(client.Entry, error) bool) {
		for entries, err := range reader.ListUpdates(ctx, prefixes...) {
			if err != nil {
				yield(client.Entry{}, err)
				return
			}
			for _, entry := range entries {
				if !slices.Contains(ids, entry.Stream) && !yield(entry, nil) {
					return
				}
			}
		}
	}
}

// lastEntry returns the newest entry of a stream that has been followed to its end. It is
// zero if --until leaves that out, or came before the stream had any.
func (f followFlags) lastEntry(ctx context.Context, reader *client.Client, id string) (client.Entry, error) {
	if f.period.until.IsZero() {
		return reader.WaitFor(ctx, id, 0)
	}
	snapshot, err := reader.Provable(ctx, id)
	if err != nil || snapshot.Cell(id) == nil || !snapshot.Cell(id).Time.Before(f.period.until.Time) {
		return client.Entry{}, err
	}
	return snapshot.Latest(id)
}
