package keeper_test

import (
	"crypto/sha256"
	"errors"
	"flag"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/streamtest"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Limits that random operations often reach.
var modelParams = types.Params{MaxValueBytes: 700, MaxCellBytes: 2500, MaxCellValues: 8, AccountsMayPublish: true}

// modelStream is a stream's whole history. Its current cell is entries[cellStart:].
type modelStream struct {
	entries   []streamtest.Entry
	cellStart int
}

type operation struct {
	name, parent string // a parent makes it a fork
	sequence     uint64 // the branch point of a fork, or else the expected first sequence
	kind         types.EndState
	values       [][]byte
}

func (op operation) msg() sdk.Msg {
	switch {
	case op.parent != "":
		return &types.MsgFork{Owner: alice, Name: op.name, Parent: alice + "/" + op.parent, ParentSequence: op.sequence, Values: op.values}
	case op.kind == types.EndStateFinished:
		return &types.MsgFinish{Owner: alice, Name: op.name, Value: op.values[0], FirstSequence: op.sequence}
	case op.kind == types.EndStateFailed:
		return &types.MsgFail{Owner: alice, Name: op.name, Reason: op.values[0], FirstSequence: op.sequence}
	}
	return &types.MsgUpdateState{Owner: alice, Name: op.name, Values: op.values, FirstSequence: op.sequence}
}

type model map[string]modelStream

// start returns the stream that op appends to.
func (m model) start(op operation, height int64) (modelStream, error) {
	s, exists := m[op.name]
	if op.parent == "" {
		switch {
		case exists && s.entries[len(s.entries)-1].Kind != types.EndStateOpen:
			return s, types.ErrStreamEnded
		case op.sequence != 0 && int(op.sequence) != len(s.entries)+1:
			return s, types.ErrWrongSequence
		case exists && s.entries[len(s.entries)-1].Height != height:
			s.cellStart = len(s.entries)
		}
		return s, nil
	}
	parent, found := m[op.parent]
	if exists {
		return s, types.ErrStreamExists
	} else if !found {
		return s, types.ErrStreamNotFound
	}
	for at := len(parent.entries); at >= max(parent.cellStart, 1); at-- {
		if parent.entries[at-1].Kind == types.EndStateOpen && (op.sequence == 0 || int(op.sequence) == at) {
			return modelStream{parent.entries[:at], at}, nil
		}
	}
	return s, types.ErrBranchPoint
}

func (m model) apply(ctx sdk.Context, op operation) error {
	s, err := m.start(op, ctx.BlockHeight())
	if err != nil {
		return err
	}
	s.entries = slices.Clone(s.entries)
	for _, value := range op.values {
		entry := streamtest.Entry{Sequence: uint64(len(s.entries) + 1), Height: ctx.BlockHeight(), Time: ctx.BlockTime(), Kind: op.kind, Value: value}
		if len(s.entries) > 0 {
			entry.Digest = s.entries[len(s.entries)-1].Digest
		}
		entry.Digest = entry.Digest.Next(entry.Sequence, entry.Height, entry.Time.UnixNano(), op.kind, sha256.Sum256(value))
		s.entries = append(s.entries, entry)
	}
	cell, size := s.entries[s.cellStart:], types.CellHeadBytes
	for _, entry := range cell {
		size += 1 + protowire.SizeBytes(len(entry.Value))
	}
	if op.kind == types.EndStateOpen && (len(cell) > int(modelParams.MaxCellValues) || size > int(modelParams.MaxCellBytes)) {
		return types.ErrCellFull
	}
	m[op.name] = s
	return nil
}

func (m model) draw(t *rapid.T) operation {
	names := rapid.SampledFrom([]string{"a", "b", "c", "a/a", "a/b", "d", "e", "f"})
	values := rapid.Custom(func(t *rapid.T) []byte {
		size := rapid.SampledFrom([]int{0, 1, 127, 128, 381, 700}).Draw(t, "size")
		return slices.Repeat([]byte{rapid.Byte().Draw(t, "byte")}, size)
	})
	op := operation{name: names.Draw(t, "name"), kind: types.EndStateOpen, values: rapid.SliceOfN(values, 1, 4).Draw(t, "values")}
	near := op.name
	switch what := rapid.IntRange(0, 19).Draw(t, "what"); {
	case what >= 18:
		op.kind, op.values = types.EndStateFinished+types.EndState(what-18), op.values[:1]
	case what >= 10 || m[op.name].entries == nil && len(m) > 1:
		op.parent = names.Draw(t, "parent")
		near = op.parent
	}
	if rapid.Bool().Draw(t, "with sequence") {
		op.sequence = uint64(max(0, len(m[near].entries)+1-rapid.IntRange(0, 5).Draw(t, "back")))
	}
	return op
}

func TestAgainstModel(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		options := []streamtest.Option{streamtest.WithGenesis(&types.GenesisState{Params: modelParams})}
		logStart := uint64(1) // the journal entry that is leaf 0, or 0 without a log
		if rapid.Bool().Draw(t, "format 1") {
			options, logStart = append(options, streamtest.WithFormat1()), 0
		}
		f, m := setup(t, options...), model{}
		run := func(t *rapid.T, ctx sdk.Context, m model) error {
			op := m.draw(t)
			want, got := m.apply(ctx, op), f.deliver(ctx, op.msg())
			require.ErrorIs(t, got, want)
			return got
		}
		commit := func(t *rapid.T) {
			events := f.NextBlock()
			f.requireJournal(events)
			flushed := map[string]bool{}
			for _, event := range events {
				flushed[attributes(event)["stream"]] = event.Type == types.EventTypeCell
			}
			for name, s := range m {
				require.Equal(t, s.entries, f.History(alice+"/"+name), name)
				require.Equal(t, s.entries[len(s.entries)-1].Height == f.Height(), flushed[alice+"/"+name], name)
			}
			require.Len(t, f.Keeper.StoreKeys(f.Context()), 1+int(min(logStart, 1))+min(len(m), 1)+len(m), "params, log, journal and streams")
			if logStart > 0 {
				f.requireLog(logStart, f.History(types.JournalID))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"hook": func(t *rapid.T) {
				for range 4 {
					_ = run(t, f.Context(), m)
				}
			},
			"transaction": func(t *rapid.T) {
				branch := maps.Clone(m)
				if _, err := f.Tx(func(ctx sdk.Context) error { return errors.Join(run(t, ctx, branch), run(t, ctx, branch)) }); err == nil {
					m = branch
				}
			},
			"start log": func(t *rapid.T) {
				if logStart == 0 {
					stored, err := f.queries.Heads(f.Context(), &types.QueryHeadsRequest{Ids: []string{types.JournalID}})
					require.NoError(t, err)
					if logStart = 1; len(stored.Streams) > 0 {
						logStart = stored.Streams[0].Sequence
					}
				}
				require.NoError(t, f.Keeper.StartLog(f.Context()))
			},
			"end block": func(*rapid.T) { f.endBlock() },
			"commit":    commit,
		})
		commit(t)
	})
}
