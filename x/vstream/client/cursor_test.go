package client_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func TestACursorResumesInsideACellOnAnotherNode(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 4)
	entries, err := take(dial(t, configFor(chain, chain.Node().URL())).Since(deadline(t), start), 10)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "cursor")
	file, err := client.OpenCursorFile(path)
	require.NoError(t, err)
	require.NoError(t, file.Save(t.Context(), entries[9].Cursor()))

	file, err = client.OpenCursorFile(path)
	require.NoError(t, err)
	cursor, err := file.Load(t.Context(), feed)
	require.NoError(t, err)
	lagging := chain.Node()
	chain.Advance(1)
	lagging.StandAt(3) // its newest provable cell ends at sequence 8
	resumed := make(chan []client.Entry)
	go func() {
		entries, _ := take(dial(t, configFor(chain, lagging.URL())).Since(deadline(t), cursor), 2)
		resumed <- entries
	}()
	eventually(t, func() bool { return lagging.Subscribers() == 1 })
	lagging.StandAt(0)
	require.Equal(t, numbered(11, 12), texts(<-resumed))
}

func TestCursorsFromOtherHistoriesAreRefused(t *testing.T) {
	t.Parallel()
	first := feedChain(t, 5, 2)
	entries, err := take(dial(t, configFor(first, first.Node().URL())).Since(deadline(t), start), 5)
	require.NoError(t, err)
	cursor := entries[4].Cursor()

	for _, chainID := range []string{first.ID(), "unrelated"} {
		for _, length := range []int{0, 2, 5, 6, 9} {
			chain := simchain.New(t, simchain.Options{ChainID: chainID})
			for n := range length {
				chain.Publish(feed, numbered(n+1, n+1)[0])
			}
			chain.Advance(3)
			got, err := take(dial(t, configFor(chain, chain.Node().URL())).Since(deadline(t), cursor), 1)
			require.ErrorIs(t, err, client.ErrBadCursor, "%s with %d entries", chainID, length)
			require.Empty(t, got)
		}
	}

	finish(t, first, 11)
	r := dial(t, configFor(first, first.Node().URL()))
	require.Empty(t, mustRead(t, r.Since(deadline(t), client.Cursor{Stream: feed, Sequence: 11}), 0))
	_, err = take(r.Since(deadline(t), client.Cursor{Stream: feed, Sequence: 12}), 0)
	require.ErrorContains(t, err, "ended at sequence 11")
}

var goldenCursor = client.Cursor{
	ChainID: "chain-1", Stream: feed, Sequence: 7, Digest: types.Digest{1, 2, 3}, Time: time.Unix(1700000020, 500000001).UTC(),
}

func TestCursorFile(t *testing.T) {
	t.Parallel()
	golden, err := os.ReadFile("testdata/cursor-v1.json")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "cursor")
	load := func(text []byte) (client.Cursor, error) {
		require.NoError(t, os.WriteFile(path, text, 0o600))
		file, err := client.OpenCursorFile(path)
		if err != nil {
			return client.Cursor{}, err
		}
		return file.Load(t.Context(), feed)
	}

	windows := append([]byte("\ufeff"), bytes.ReplaceAll(golden, []byte("\n"), []byte("\r\n"))...)
	for _, text := range [][]byte{golden, windows} {
		cursor, err := load(text)
		require.NoError(t, err)
		require.Equal(t, goldenCursor, cursor)
	}
	for i := range len(golden) - 1 {
		_, err := load(golden[:i])
		require.ErrorIs(t, err, client.ErrBadCursor, "cut at %d", i)
		damaged := bytes.Clone(golden)
		damaged[i] ^= 1
		if cursor, err := load(damaged); err == nil {
			require.Equal(t, goldenCursor, cursor, "byte %d", i)
		}
	}
	_, err = load(bytes.Replace(golden, []byte(`"version": 1`), []byte(`"version": 2`), 1))
	require.ErrorContains(t, err, "format version 2")
}

func TestFollowersDoNotOverwriteEachOthersCursors(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "cursor")
	first, err := client.OpenCursorFile(path)
	require.NoError(t, err)
	second, err := client.OpenCursorFile(path)
	require.NoError(t, err)
	require.NoError(t, first.Save(t.Context(), goldenCursor))
	require.ErrorIs(t, second.Save(t.Context(), client.Cursor{Stream: "test/other", Sequence: 1}), client.ErrBadCursor)
	require.NoError(t, first.Save(t.Context(), client.Cursor{Stream: "test/third", Sequence: 1}))
}

func TestACursorFileOfManyStreamsGrowsByWhatIsSaved(t *testing.T) {
	t.Parallel()
	const streams = 100
	path := filepath.Join(t.TempDir(), "cursor")
	file, err := client.OpenCursorFile(path)
	require.NoError(t, err)
	at := func(stream int, sequence uint64) client.Cursor {
		return client.Cursor{Stream: fmt.Sprint("test/", stream), Sequence: sequence}
	}
	var before []byte
	written := 0
	for i := range 3 * streams {
		require.NoError(t, file.Save(t.Context(), at(i%streams, uint64(i/streams+1))))
		now, err := os.ReadFile(path)
		require.NoError(t, err)
		written, before = written+len(bytes.TrimPrefix(now, before)), now
	}
	require.Less(t, written, 10*len(before))

	// Until it ends in two added lines.
	var lines [][]byte
	for sequence := uint64(4); len(lines) < 3 || lines[len(lines)-3][0] != '{'; sequence++ {
		require.NoError(t, file.Save(t.Context(), at(0, sequence), at(1, sequence)))
		before, err = os.ReadFile(path)
		require.NoError(t, err)
		lines = slices.Collect(bytes.Lines(before))
	}
	saved, err := file.Load(t.Context(), "test/1")
	require.NoError(t, err)
	copied := filepath.Join(t.TempDir(), "copy")
	open := func(text []byte) (*client.CursorFile, error) {
		require.NoError(t, os.WriteFile(copied, text, 0o600))
		return client.OpenCursorFile(copied)
	}
	for cut := range len(lines[len(lines)-1]) {
		torn, err := open(before[:len(before)-cut])
		require.NoError(t, err)
		want := saved.Sequence
		if cut > 1 {
			want--
		}
		for _, id := range []string{"test/0", "test/1"} {
			cursor, err := torn.Load(t.Context(), id)
			require.NoError(t, err)
			require.Equal(t, want, cursor.Sequence, "a save is all or none")
		}
		if cut == 10 {
			require.NoError(t, torn.Save(t.Context(), at(2, 9)))
			torn, err = client.OpenCursorFile(copied)
			require.NoError(t, err)
			require.Len(t, torn.Streams(), streams)
		}
	}
	_, err = open(slices.Concat(before, make([]byte, 200)))
	require.NoError(t, err, "a line whose bytes never reached the disk")
	_, err = open(bytes.Join(slices.Delete(slices.Clone(lines), len(lines)-2, len(lines)-1), nil))
	require.ErrorIs(t, err, client.ErrBadCursor, "a lost line")

	other, err := client.OpenCursorFile(path)
	require.NoError(t, err)
	require.NoError(t, other.Save(t.Context(), at(3, 9)))
	require.ErrorIs(t, file.Save(t.Context(), at(4, 9)), client.ErrBadCursor)
}

func FuzzCursorFile(f *testing.F) {
	golden, err := os.ReadFile("testdata/cursor-v1.json")
	require.NoError(f, err)
	f.Add(golden)
	f.Add([]byte(`{"version":1,"cursors":[{}],"checksum":""}`))
	path := filepath.Join(f.TempDir(), "cursor")
	f.Fuzz(func(t *testing.T, text []byte) {
		require.NoError(t, os.WriteFile(path, text, 0o600))
		if _, err := client.OpenCursorFile(path); err != nil {
			require.ErrorIs(t, err, client.ErrBadCursor)
		}
	})
}
