package types_test

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The examples of the specification. Stored data depends on them, so they never change.
const (
	exampleTime    = 1700000000000000000
	exampleDigest1 = "90f62e9e8df59b7a80bd4896052a03d1ac0996552c830b6615ffd633c9c1692d"
	exampleDigest2 = "d95398250ed9c98dc043d00c3238cb39db78e8bb425d588ba2f8bb5959c9633d"
	exampleDigest3 = "aa196b70953517131f56199053957e05d1d852dc713e7ee311b1d6b0cee8a8d3"
	exampleRoot    = "a2cd0ad26188413c1c294738fd9c50c4752d28093d72bf7e0c27138e5c3e531f"

	goldenCell = "0809" + "120c0894e2cfaa061081cab5ee01" + "1803" + "2220" + exampleDigest3 + "2802" +
		"3232" + "0a086f7261636c652f61" + "1005" + "1802" + "2001" + "2a20" + exampleDigest2 +
		"7a04646f6e65"
)

func unhex(text string) []byte {
	raw, err := hex.DecodeString(text)
	if err != nil {
		panic(err)
	}
	return raw
}

// exampleCell is goldenCell, decoded.
func exampleCell() *types.StreamCell {
	return &types.StreamCell{
		Height: 9, Time: time.Unix(0, 1700000020500000001).UTC(), Sequence: 3,
		Digest: unhex(exampleDigest3), EndState: types.EndStateFinished,
		Prior:  &types.Position{Stream: "oracle/a", Height: 5, Sequence: 2, Offset: 1, Digest: unhex(exampleDigest2)},
		Values: [][]byte{[]byte("done")},
	}
}

func ExampleDigest_Next() {
	var digest types.Digest
	digest = digest.Next(1, 5, 1700000000000000000, types.EndStateOpen, sha256.Sum256([]byte("a")))
	fmt.Println(digest)
	// Output: 90f62e9e8df59b7a80bd4896052a03d1ac0996552c830b6615ffd633c9c1692d
}

func TestDigestAndJournalExamples(t *testing.T) {
	first := types.Digest{}.Next(1, 5, exampleTime, types.EndStateOpen, sha256.Sum256([]byte("a")))
	second := first.Next(2, 5, exampleTime, types.EndStateOpen, sha256.Sum256(nil))
	third := second.Next(3, 9, 1700000020500000001, types.EndStateFinished, sha256.Sum256([]byte("done")))
	require.Equal(t, exampleDigest1, first.String())
	require.Equal(t, exampleDigest2, second.String())
	require.Equal(t, exampleDigest3, third.String())

	failed := types.Digest{}.Next(1, 5, exampleTime, types.EndStateFailed, sha256.Sum256([]byte("boom")))
	leaves := []types.JournalLeaf{{ID: "oracle/b", FirstSequence: 1, Digest: failed}, {ID: "oracle/a", FirstSequence: 1, Digest: second}}
	require.Equal(t, unhex(exampleRoot), types.JournalRoot(leaves))
	require.Equal(t, "oracle/b", leaves[0].ID, "the caller's leaves keep their order")
}

func TestDigestText(t *testing.T) {
	var digest types.Digest
	require.NoError(t, digest.UnmarshalText([]byte(exampleDigest1)))
	require.ErrorContains(t, digest.UnmarshalText([]byte("abcd")), "64 hex digits, not 4")
	require.Error(t, digest.UnmarshalText([]byte(exampleDigest2[:63]+"x")))
	text, err := digest.MarshalText()
	require.NoError(t, err)
	require.Equal(t, exampleDigest1, string(text), "bad text changes nothing")
}

func TestGoldenBytes(t *testing.T) {
	require.Equal(t, unhex("016f7261636c652f61"), types.StreamKey("oracle/a"))

	raw, err := exampleCell().Marshal()
	require.NoError(t, err)
	require.Equal(t, goldenCell, hex.EncodeToString(raw))
	cell, err := types.DecodeCell(unhex(goldenCell))
	require.NoError(t, err)
	require.Equal(t, exampleCell(), cell)

	// A head is read without touching the values, so it does not miss their end.
	head, err := types.DecodeHead("oracle/a", raw[:len(raw)-2])
	require.NoError(t, err)
	require.Equal(t, headOf("oracle/a", cell), head)
}

func headOf(id string, cell *types.StreamCell) types.StreamHead {
	return types.StreamHead{
		ID: id, Height: cell.Height, Time: cell.Time, Sequence: cell.Sequence,
		Digest: cell.Digest, EndState: cell.EndState, Prior: cell.Prior, Imported: cell.Imported,
	}
}

func TestLongestHeadFitsItsAllowance(t *testing.T) {
	cell := exampleCell()
	cell.Height, cell.Sequence, cell.Time, cell.Imported, cell.Values = math.MaxInt64, math.MaxUint64, time.Unix(-1, 999_999_999), true, nil
	cell.Prior.Stream = strings.Repeat("x", types.MaxIDBytes)
	cell.Prior.Height, cell.Prior.Sequence, cell.Prior.Offset = math.MaxInt64, math.MaxUint64, math.MaxUint32
	require.LessOrEqual(t, cell.Size(), types.CellHeadBytes)
}

func TestDecodeCellRefuses(t *testing.T) {
	type cell = types.StreamCell
	for name, tc := range map[string]struct {
		change func(*cell)
		want   string
	}{
		"no values":          {func(c *cell) { c.Values = nil }, "no values"},
		"too many values":    {func(c *cell) { c.Values = make([][]byte, 10_002) }, "10002 values, and the limit is 10000"},
		"too many bytes":     {func(c *cell) { c.Values[0] = make([]byte, types.MaxStoredCellBytes) }, "the limit is 589828"},
		"height 0":           {func(c *cell) { c.Height = 0 }, "not positive"},
		"short digest":       {func(c *cell) { c.Digest = c.Digest[1:] }, "31 bytes"},
		"short prior digest": {func(c *cell) { c.Prior.Digest = nil }, "prior digest has 0 bytes"},
		"no end state":       {func(c *cell) { c.EndState = 0 }, "end state 0"},
		"wrapping end state": {func(c *cell) { c.EndState += 256 }, "end state 258"},
		"wrapping time":      {func(c *cell) { c.Time = c.Time.Add(math.MaxInt64).Add(math.MaxInt64).Add(2) }, "64 bits"},
		"hole":               {func(c *cell) { c.Sequence++ }, "sequence 4 is not prior sequence 2"},
		"wrapping sequence":  {func(c *cell) { c.Sequence, c.Prior.Sequence = 0, math.MaxUint64 }, "sequence 0"},
		"missing prior":      {func(c *cell) { c.Prior = nil }, "prior sequence 0"},
		"prior at 0":         {func(c *cell) { c.Sequence, c.Prior.Sequence = 1, 0 }, "must be positive"},
		"prior height 0":     {func(c *cell) { c.Prior.Height = 0 }, "must be positive"},
		"bad prior stream":   {func(c *cell) { c.Prior.Stream = "a" }, "prior stream"},
		"other value":        {func(c *cell) { c.Values[0][0]++ }, "give digest"},
		"other height":       {func(c *cell) { c.Height++ }, "give digest"},
		"other time":         {func(c *cell) { c.Time = c.Time.Add(1) }, "give digest"},
		"other kind":         {func(c *cell) { c.EndState = types.EndStateFailed }, "give digest"},
		"other history":      {func(c *cell) { c.Prior.Digest[0]++ }, "give digest"},
	} {
		t.Run(name, func(t *testing.T) {
			c := exampleCell()
			tc.change(c)
			raw, err := c.Marshal()
			require.NoError(t, err)
			_, err = types.DecodeCell(raw)
			require.ErrorIs(t, err, types.ErrInvalidCell)
			require.ErrorContains(t, err, tc.want)
		})
	}
}

func addCellSeeds(f *testing.F) {
	f.Helper()
	golden := unhex(goldenCell)
	for i := range golden {
		f.Add(golden[:i])
		flipped := slices.Clone(golden)
		flipped[i] ^= 0x81
		f.Add(flipped)
	}
	f.Add(golden)
	f.Add(slices.Concat(golden, golden))
	f.Add(unhex("7affffffffffffffffff01"))
}

// Whatever DecodeCell accepts survives encoding, and has the same head by either route.
func FuzzDecodeCell(f *testing.F) {
	addCellSeeds(f)
	f.Fuzz(func(t *testing.T, raw []byte) {
		cell, err := types.DecodeCell(raw)
		if err != nil {
			require.ErrorIs(t, err, types.ErrInvalidCell)
			return
		}
		canonical, err := cell.Marshal()
		require.NoError(t, err)
		again, err := types.DecodeCell(canonical)
		require.NoError(t, err)
		require.Equal(t, cell, again)
		head, err := types.DecodeHead("a/b", canonical)
		require.NoError(t, err)
		require.Equal(t, headOf("a/b", cell), head)
	})
}

func FuzzDecodeHead(f *testing.F) {
	addCellSeeds(f)
	f.Add(unhex("820103782f79")) // a field that is the ID in a head
	f.Fuzz(func(t *testing.T, raw []byte) {
		head, err := types.DecodeHead("a/b", raw)
		if err != nil {
			require.ErrorIs(t, err, types.ErrInvalidCell)
			return
		}
		require.Equal(t, "a/b", head.ID)
	})
}
