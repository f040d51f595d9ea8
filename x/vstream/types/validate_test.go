package types_test

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// idCases maps an ID to part of its error, or to nothing if it is valid.
var idCases = map[string]string{
	"a/b": "", "oracle/price/atom": "", "A-z_0.9/...": "", ".a/b.": "",
	"a/" + strings.Repeat("x", 253): "",
	"a/" + strings.Repeat("x", 254): "256 bytes, and the limit is 255",

	"": "namespace/name", "oracle": "namespace/name",
	"/a": "empty", "a/": "empty", "a//b": "empty", "a/./b": "segment", "a/..": "segment", "../a": "segment",
	"a/b c": "contains ' '", "a/é": "contains 'é'", "a/b\n": `contains '\n'`, "a/\x00": "contains", "a/\xff": "contains", `a/b'`: "contains",
}

func TestValidateID(t *testing.T) {
	for id, want := range idCases {
		err := types.ValidateID(id)
		if want == "" {
			require.NoError(t, err, id)
			continue
		}
		require.ErrorIs(t, err, types.ErrInvalidID, id)
		require.ErrorContains(t, err, want, id)
	}
	for _, prefix := range []string{"/", "a//", "a/../", "a b", strings.Repeat("x", 256)} {
		require.ErrorIs(t, types.ValidatePrefix(prefix), types.ErrInvalidID, prefix)
	}
}

// ValidateID agrees with a second statement of the rule, and every start of a valid ID is a valid prefix.
func FuzzValidateID(f *testing.F) {
	for id := range idCases {
		f.Add(id)
	}
	shape := regexp.MustCompile(`^[\w.-]+(/[\w.-]+)+$`)
	f.Fuzz(func(t *testing.T, id string) {
		valid := len(id) <= 255 && shape.MatchString(id) && path.Clean("/"+id) == "/"+id
		require.Equal(t, valid, types.ValidateID(id) == nil)
		for i := 0; valid && i <= len(id); i++ {
			require.NoError(t, types.ValidatePrefix(id[:i]))
		}
	})
}

// sealed returns an exampleCell with other contents and the digest to match.
func sealed(end types.EndState, priorSequence uint64, values ...[]byte) *types.StreamCell {
	cell := exampleCell()
	cell.EndState, cell.Values = end, values
	cell.Prior.Sequence, cell.Sequence = priorSequence, priorSequence+uint64(len(values))
	for _, digest := range cell.Digests() {
		cell.Digest = digest[:]
	}
	return cell
}

func TestValidateGenesis(t *testing.T) {
	type genesis = types.GenesisState
	const open, finished = types.EndStateOpen, types.EndStateFinished
	largest := slices.Repeat([][]byte{make([]byte, types.MaxValueBytes)}, 8)
	withCell := func(cell *types.StreamCell) func(*genesis) { return func(g *genesis) { g.Streams[0].Cell = cell } }
	for name, tc := range map[string]struct {
		change func(*genesis)
		want   string
	}{
		"valid":                       {func(*genesis) {}, ""},
		"cells above lowered params":  {func(g *genesis) { g.Params.MaxValueBytes = 1 }, ""},
		"terminal entry over count":   {withCell(sealed(finished, 2, make([][]byte, 10_001)...)), ""},
		"terminal entry over size":    {withCell(sealed(finished, 2, largest...)), ""},
		"no params":                   {func(g *genesis) { g.Params = types.Params{} }, "max_value_bytes is 0, and must be 1 to 65536"},
		"value limit above ceiling":   {func(g *genesis) { g.Params.MaxValueBytes++ }, "max_value_bytes is 65537"},
		"cell limit above ceiling":    {func(g *genesis) { g.Params.MaxCellBytes++ }, "to 524288"},
		"cell limit below one value":  {func(g *genesis) { g.Params.MaxCellBytes = 66_051 }, "must be 66052"},
		"count limit above ceiling":   {func(g *genesis) { g.Params.MaxCellValues++ }, "1 to 10000"},
		"count limit 0":               {func(g *genesis) { g.Params.MaxCellValues = 0 }, "max_cell_values is 0"},
		"bad ID":                      {func(g *genesis) { g.Streams[0].ID = "a" }, "streams[0]"},
		"reserved namespace":          {func(g *genesis) { g.Streams[0].ID = "vstream/other" }, "reserved"},
		"ended journal":               {func(g *genesis) { g.Streams[0].ID = types.JournalID }, "never ends"},
		"duplicate":                   {func(g *genesis) { g.Streams = append(g.Streams, g.Streams[0]) }, "oracle/a is listed twice"},
		"no cell":                     {withCell(nil), "oracle/a: it has no cell"},
		"edited value":                {func(g *genesis) { g.Streams[0].Cell.Values[0] = nil }, "give digest"},
		"sequence close to its limit": {withCell(sealed(open, 1<<62, nil)), "above the limit"},
		"large value":                 {withCell(sealed(finished, 2, make([]byte, 65_537))), "65537 bytes, and the limit is 65536"},
		"many values":                 {withCell(sealed(open, 2, make([][]byte, 10_001)...)), "10001 values, and the limit is 10000"},
		"large cell":                  {withCell(sealed(open, 2, largest...)), "the limit is 524288"},
	} {
		t.Run(name, func(t *testing.T) {
			g := types.DefaultGenesis()
			g.Streams = []types.Stream{{ID: "oracle/a", Cell: exampleCell()}}
			tc.change(g)
			err := g.Validate()
			if tc.want == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorIs(t, err, types.ErrInvalidGenesis)
			require.ErrorContains(t, err, tc.want)
		})
	}
}
