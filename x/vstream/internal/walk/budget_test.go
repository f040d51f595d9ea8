package walk

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBacklogsShareOneBudgetAndNoneStarves(t *testing.T) {
	const total, least = 1 << 20, (1 << 20) / leastShare
	random, budget := rand.New(rand.NewPCG(15, 2)), NewBudget(total)
	var shares []*share
	for range 5000 {
		if len(shares) == 0 || len(shares) < 30 && random.IntN(4) == 0 {
			shares = append(shares, budget.join())
		}
		i, wanted := random.IntN(len(shares)), random.IntN(2*total)
		got := shares[i].hold(wanted)
		require.GreaterOrEqual(t, got, min(wanted, least))
		require.LessOrEqual(t, got, min(wanted, total/len(shares)))
		held := 0
		for _, s := range shares {
			held += s.held
		}
		require.LessOrEqual(t, held, total+len(shares)*least)
		if random.IntN(5) == 0 {
			shares[i].leave()
			shares = slices.Delete(shares, i, i+1)
		}
	}
	for _, s := range shares {
		s.leave()
	}
	require.Equal(t, total, budget.join().hold(2*total))
}
