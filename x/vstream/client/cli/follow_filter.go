package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	flagPrefix     = "prefix"
	flagFromHeight = "from-height"
	flagAfter      = "after"
)

// filterFlags choose streams by prefix, and entries by kind and content.
type filterFlags struct {
	prefixes, kinds, where []string
	fromHeight             string
}

func (f *filterFlags) add(set *pflag.FlagSet) {
	set.StringArrayVar(&f.prefixes, flagPrefix, nil, "follow every stream whose ID starts with `P`; repeatable")
	set.StringArrayVar(&f.where, "where", nil, "print only JSON values for which `CLAUSE` holds, such as 'bid.price >= 10'; repeat it for more that must hold")
	set.StringSliceVar(&f.kinds, "kind", nil, "print only entries of this `KIND`: update, finish or fail; repeatable")
	set.StringVar(&f.fromHeight, flagFromHeight, "", "start --prefix with the block at `HEIGHT`, or with the \"next\", unless there is a saved cursor")
}

// selection is what the flags ask for.
type selection struct {
	ids     []string
	filter  filter.Filter   // of the subscription; it has no prefixes if there is none
	content *filter.Matcher // the kinds and clauses alone, for streams that are followed by ID
	start   int64           // 0 is the first entry ever
	next    bool            // start with the next block instead
}

func (f filterFlags) parse(set *pflag.FlagSet, ids []string) (s selection, err error) {
	switch subscribing := len(f.prefixes) > 0; {
	case !subscribing && len(ids) == 0:
		return s, usagef("name a stream by its ID, or many with --%s", flagPrefix)
	case !subscribing && set.Changed(flagFromHeight):
		return s, usagef("--%s is for --%s; a stream that is named by ID starts with --%s", flagFromHeight, flagPrefix, flagAfter)
	case len(ids) == 0 && set.Changed(flagAfter):
		return s, usagef("--%s is for streams that are named by ID; --%s starts with --%s", flagAfter, flagPrefix, flagFromHeight)
	case f.fromHeight == "next" && set.Changed(flagSince):
		return s, usagef("--%s next and --%s are two starts; give one", flagFromHeight, flagSince)
	case subscribing && slices.Contains(ids, types.JournalID):
		return s, usagef("%s cannot be followed together with --%s", types.JournalID, flagPrefix)
	}
	if s.next = f.fromHeight == "next"; !s.next && set.Changed(flagFromHeight) {
		if s.start, err = strconv.ParseInt(f.fromHeight, 10, 64); err != nil || s.start < 1 {
			return s, usagef("--%s is %q; give a height from 1 up, or next", flagFromHeight, f.fromHeight)
		}
	}

	for _, id := range ids { // a follower would wait for ever for one that cannot exist
		if _, err := filter.CompileStrict(filter.Filter{Streams: []string{id}}); err != nil && id != types.JournalID && types.ValidateID(id) == nil {
			return s, usagef("%w", err)
		}
	}
	s.ids, s.filter = ids, filter.Filter{Prefixes: []string{""}, Kinds: f.kinds}
	for _, text := range f.where {
		clause, err := filter.ParseClause(text)
		if err != nil {
			return s, usagef("%w", err)
		}
		s.filter.Where = append(s.filter.Where, clause)
	}
	s.content, err = filter.CompileStrict(s.filter)
	if s.filter.Prefixes = f.prefixes; err == nil && len(f.prefixes) > 0 {
		// Naming these changes no match. It ties a saved cursor to what the subscription leaves to others.
		s.filter.Streams = slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
			return !slices.ContainsFunc(f.prefixes, func(prefix string) bool { return strings.HasPrefix(id, prefix) })
		})
		_, err = filter.CompileStrict(s.filter)
	}
	if err != nil {
		return s, usagef("%w", err)
	}
	return s, nil
}

// cursorStreams returns the streams that the command keeps cursors under.
func (s selection) cursorStreams() []string {
	if len(s.filter.Prefixes) > 0 {
		return append(slices.Clone(s.ids), types.JournalID)
	}
	return s.ids
}

// items turns the entries of a stream that is followed by ID into items.
func (s selection) items(entries iter.Seq2[client.Entry, error]) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		for entry, err := range entries {
			hidden := s.content.Match(entry.Stream, types.EndState(entry.Kind), entry.Value) == 0
			if !yield(item{entry: entry, cursor: entry.Cursor(), hidden: hidden}, err) {
				return
			}
		}
	}
}

// subscribe returns the matches of the prefixes, apart from the streams that are followed
// by ID, and hidden items that only move the cursor.
func (s selection) subscribe(ctx context.Context, reader *client.Client, saved client.Cursor, period periodFlags, skipGaps bool, bar *progressBar) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		stopped := errors.New("stopped")
		options := []client.SubscribeOption{client.SubscribeBetween(period.since.Time, period.until.Time), client.OnCheckpoint(func(_ int64, cursor client.Cursor) error {
			if cursor != saved && !yield(item{cursor: cursor, hidden: true}, nil) {
				return stopped
			}
			saved = cursor
			return nil
		})}
		fresh := saved.Subscription == client.SubscriptionPlace{}
		switch {
		case !fresh:
			options = append(options, client.Resume(saved))
		case s.start > 0:
			options = append(options, client.StartAt(s.start))
		case !s.next:
			options = append(options, client.Resume(client.Cursor{Stream: types.JournalID}))
		}
		if skipGaps {
			options = append(options, client.OnGap(func(gap *client.GapError) {
				bar.println(fmt.Sprintf("warning: skipping a gap: no server has the blocks of journal entries %d to %d", gap.First, gap.Last))
			}))
		}
		for match, err := range reader.Subscribe(ctx, []filter.Filter{s.filter}, options...) {
			switch {
			case errors.Is(err, stopped):
				return
			case err == nil && slices.Contains(s.ids, match.Stream):
				continue
			}
			if !yield(item{entry: match.Entry, cursor: match.Cursor()}, err) {
				return
			}
		}
	}
}
