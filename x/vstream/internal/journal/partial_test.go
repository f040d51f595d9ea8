package journal_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func checkPartial(names journal.Names, nodes []journal.Node, root []byte) ([]types.JournalLeaf, error) {
	check := journal.PartialCheck{Names: names}
	for _, node := range nodes {
		if err := check.Add(node); err != nil {
			return nil, err
		}
	}
	return check.Leaves(root)
}

// crowded draws texts from so few that IDs are often each other's prefixes and neighbours.
func crowded(random *rand.Rand, count, shortest int) (texts []string) {
	for range count {
		text := "n/"
		for range shortest + random.IntN(4) {
			text += string("abc"[random.IntN(3)])
		}
		texts = append(texts, text)
	}
	return texts
}

func TestAPartialTreeShowsEveryWantedLeafOrIsRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(15, 0))
	refused := 0
	for range 3000 {
		var leaves []types.JournalLeaf
		for i, id := range slices.Compact(slices.Sorted(slices.Values(crowded(random, 1+random.IntN(40), 1)))) {
			leaves = append(leaves, types.JournalLeaf{ID: id, FirstSequence: uint64(i + 1), Digest: types.Digest{byte(i)}})
		}
		ids, prefixes := crowded(random, 1+random.IntN(2), 1), crowded(random, random.IntN(3), random.IntN(3))
		wantedOf := func(leaves []types.JournalLeaf) []types.JournalLeaf {
			return slices.DeleteFunc(slices.Clone(leaves), func(leaf types.JournalLeaf) bool {
				return !slices.Contains(ids, leaf.ID) && !slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(leaf.ID, p) })
			})
		}
		names, tree, root := journal.NewNames(ids, prefixes), journal.NewTree(leaves), types.JournalRoot(leaves)
		honest := names.Reveal(leaves)
		got, err := checkPartial(names, tree.Partial(honest), root)
		require.NoError(t, err)
		require.Equal(t, wantedOf(leaves), wantedOf(got))

		// A liar reveals other leaves of the true tree.
		if chosen := slices.DeleteFunc(honest, func(int) bool { return random.IntN(4) == 0 }); len(chosen) > 0 {
			if got, err = checkPartial(names, tree.Partial(chosen), root); err != nil {
				refused++
				continue
			}
			require.Equal(t, wantedOf(leaves), wantedOf(got))
		}
	}
	require.Greater(t, refused, 500)
}

func TestAPartialTreeIsSmallAndHeldToItsShape(t *testing.T) {
	leaves := make([]types.JournalLeaf, 2000)
	for i := range leaves {
		leaves[i] = types.JournalLeaf{ID: fmt.Sprintf("n/%04d", i), FirstSequence: 1}
	}
	names, root := journal.NewNames([]string{"n/0700"}, nil), types.JournalRoot(leaves)
	honest := journal.NewTree(leaves).Partial(names.Reveal(leaves))
	require.Less(t, len(honest), 20)
	revealed := slices.IndexFunc(honest, func(node journal.Node) bool { return node.Leaf != nil })

	for name, edit := range map[string]func([]journal.Node) []journal.Node{
		"only the root":  func([]journal.Node) []journal.Node { return []journal.Node{{Hash: [32]byte(root)}} },
		"nothing":        func([]journal.Node) []journal.Node { return nil },
		"cut short":      func(n []journal.Node) []journal.Node { return n[:len(n)-1] },
		"one more":       func(n []journal.Node) []journal.Node { return append(n, journal.Node{}) },
		"another depth":  func(n []journal.Node) []journal.Node { n[0].Depth++; return n },
		"endless depth":  func(n []journal.Node) []journal.Node { n[0].Depth = 33; return n },
		"another hash":   func(n []journal.Node) []journal.Node { n[0].Hash[0]++; return n },
		"repeated leaf":  func(n []journal.Node) []journal.Node { n[revealed+1].Leaf = n[revealed].Leaf; return n },
		"malformed leaf": func(n []journal.Node) []journal.Node { n[revealed].Leaf = &types.JournalLeaf{ID: "n/\x00"}; return n },
	} {
		_, err := checkPartial(names, edit(slices.Clone(honest)), root)
		require.Error(t, err, name)
	}
}
