package types_test

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/cometbft/cometbft/crypto/merkle"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

func TestLogVectors(t *testing.T) {
	var vectors struct {
		Leaves []types.Digest
		Logs   []struct {
			FirstSequence uint64 `json:"first_sequence"`
			Size          int
			Imports       []uint64
			Peaks         []types.Digest
			Root          types.Digest
			Stored        string
			Paths         [][]types.Digest
		}
	}
	raw, err := os.ReadFile("testdata/log.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(raw, &vectors))
	require.Equal(t, "60dfa0a20706c90f03bb4630b2571586a5a59d301d52356d9c509418c0c51b0a", vectors.Logs[3].Root.String())

	for _, want := range vectors.Logs {
		head := types.LogHead{FirstSequence: want.FirstSequence}
		for _, leaf := range vectors.Leaves[:want.Size] {
			head = head.Append(leaf, slices.Contains(want.Imports, head.LastSequence()+1))
		}
		require.Equal(t, asBytes(want.Peaks), head.Peaks)
		require.Equal(t, want.Root[:], head.Root())
		stored, err := head.Marshal()
		require.NoError(t, err)
		require.Equal(t, want.Stored, hex.EncodeToString(stored))
		decoded, err := types.DecodeLogHead(stored)
		require.NoError(t, err)
		require.Equal(t, &head, decoded)

		_, proofs := merkle.ProofsFromByteSlices(asBytes(vectors.Leaves[:want.Size]))
		require.Len(t, want.Paths, want.Size)
		for i, path := range want.Paths {
			require.Equal(t, asBytes(path), append([][]byte(nil), proofs[i].Aunts...))
		}
	}
}

func asBytes(digests []types.Digest) (all [][]byte) {
	for _, digest := range digests {
		all = append(all, digest[:])
	}
	return all
}

func TestLogAgreesWithCometBFT(t *testing.T) {
	var (
		leaves [][]byte
		digest types.Digest
	)
	heads := []types.LogHead{types.NewLogHead(nil)}
	for i := range 520 {
		digest = sha256.Sum256(digest[:])
		leaves = append(leaves, slices.Clone(digest[:]))
		heads = append(heads, heads[i].Append(digest, i%7 == 0))
		heads[i].Append(types.Digest{}, true) // Another future of the same head must not touch this one.
	}
	for size, head := range heads {
		require.NoError(t, head.Validate())
		require.Equal(t, merkle.HashFromByteSlices(leaves[:size]), head.Root(), "size %d", size)
		require.Len(t, head.Imports, (size+6)/7)
	}
}

func TestMalformedLogs(t *testing.T) {
	digest := types.Digest{3}
	journal := &types.StreamCell{Sequence: 7, Digest: digest[:]}
	sound := func() types.LogHead {
		return types.LogHead{FirstSequence: 5}.Append(types.Digest{1}, true).Append(types.Digest{2}, false).Append(digest, true)
	}
	require.NoError(t, sound().ValidateAgainst(journal))
	require.NoError(t, types.NewLogHead(nil).ValidateAgainst(nil))
	require.ErrorContains(t, sound().ValidateAgainst(nil), "the journal at 0")
	require.ErrorContains(t, types.NewLogHead(nil).ValidateAgainst(journal), "ends at sequence 0")

	for want, spoil := range map[string]func(*types.LogHead){
		"from sequence 0":                    func(h *types.LogHead) { h.FirstSequence = 0 },
		"from sequence 18446744073709551615": func(h *types.LogHead) { h.FirstSequence = math.MaxUint64 },
		"18446744073709551615 entries":       func(h *types.LogHead) { h.Leaves = math.MaxUint64 },
		"an empty log starts at sequence 1":  func(h *types.LogHead) { *h = types.LogHead{FirstSequence: 8} },
		"needs 2 peaks, not 1":               func(h *types.LogHead) { h.Peaks = h.Peaks[1:] },
		"peak 0 has 33 bytes":                func(h *types.LogHead) { h.Peaks[0] = make([]byte, 33) },
		"and 4 does not":                     func(h *types.LogHead) { h.Imports = []uint64{4} },
		"and 6 does not":                     func(h *types.LogHead) { h.Imports = []uint64{6, 6} },
		"and 8 does not":                     func(h *types.LogHead) { h.Imports = []uint64{8} },
		"ends at sequence 6":                 func(h *types.LogHead) { h.FirstSequence, h.Imports = 4, nil },
		"its last peak":                      func(h *types.LogHead) { h.Peaks[1][0] ^= 1 },
	} {
		head := sound()
		spoil(&head)
		err := head.ValidateAgainst(journal)
		require.ErrorIs(t, err, types.ErrInvalidLog, want)
		require.ErrorContains(t, err, want)
	}
	for _, raw := range []string{"", "\xff", "\x08\x01\x10\x01"} {
		_, err := types.DecodeLogHead([]byte(raw))
		require.ErrorIs(t, err, types.ErrInvalidLog)
	}
}
