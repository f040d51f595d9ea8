package keeper_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

func TestForkAtEveryEntryOfTheCell(t *testing.T) {
	for _, committed := range []bool{false, true} {
		f := setup(t)
		f.update("a", "1", "2")
		f.NextBlock()
		f.NextBlock()
		f.update("a", "3", "4", "5")
		if committed {
			f.NextBlock()
		}
		for at := uint64(2); at <= 5; at++ {
			require.Equal(t, at+1, f.fork(strconv.FormatUint(at, 10), "a", at, "x"))
		}
		f.requireJournal(f.NextBlock())

		parent := f.History("oracle/a")
		for at, offset := range map[uint64]uint32{2: 1, 3: 0, 4: 1, 5: 2} {
			id, entry := "oracle/"+strconv.FormatUint(at, 10), parent[at-1]
			require.Equal(t, &types.Position{Stream: "oracle/a", Height: entry.Height, Sequence: at, Offset: offset, Digest: entry.Digest[:]},
				f.Cell(id).Prior)
			require.Equal(t, parent[:at], f.History(id)[:at])
		}
	}
}

func TestForkWhileTheParentGrows(t *testing.T) {
	f := setup(t)
	f.update("a", "1")
	f.NextBlock()
	f.fork("before", "a", 0, "b")
	f.update("a", "2")
	f.fork("between", "a", 0, "c")
	f.update("a", "3")
	f.update("between", "d")
	f.NextBlock()
	f.update("before", "e")
	f.NextBlock()
	f.requireValues("a", "1", "2", "3")
	f.requireValues("before", "1", "b", "e")
	f.requireValues("between", "1", "2", "c", "d")
}

func TestForkOfAFork(t *testing.T) {
	f := setup(t)
	f.update("a", "1", "2")
	f.fork("b", "a", 1, "b")
	f.fork("c", "b", 0, "c")
	f.NextBlock()
	f.fork("d", "c", 0, "d")
	f.fork("sibling", "b", 1, "s")
	f.NextBlock()
	f.requireValues("a", "1", "2")
	f.requireValues("d", "1", "b", "c", "d")
	f.requireValues("sibling", "1", "s")
	require.Equal(t, "oracle/a", f.Cell("oracle/sibling").Prior.Stream, "the pointer names the key that holds the entry")
}

func TestForkOfAnEndedStream(t *testing.T) {
	f := setup(t)
	f.update("failed", "1")
	f.NextBlock()
	f.must(f.pub.Fail(f.Context(), "failed", []byte("boom")))
	f.update("finished", "1", "2")
	f.must(f.pub.Finish(f.Context(), "finished", []byte("done")))
	for _, when := range []string{"staged", "stored"} {
		f.fork(when+"/failed", "failed", 0, "x")
		f.fork(when+"/finished", "finished", 0, "x")
		f.NextBlock()
		f.requireValues(when+"/failed", "1", "x")
		f.requireValues(when+"/finished", "1", "2", "x")
	}
	f.requireValues("failed", "1", "boom")
	f.requireValues("finished", "1", "2", "done")
}
