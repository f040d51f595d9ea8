package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/streamtest"
)

func TestSetPrice(t *testing.T) {
	chain := streamtest.New(t)
	oracle := OracleKeeper{chain.Keeper.Publisher("oracle")}
	for _, cents := range []int64{950, 975} {
		require.NoError(t, oracle.SetPrice(chain.Context(), "atom", cents))
		chain.NextBlock()
	}
	require.Equal(t, []string{`{"cents":950}`, `{"cents":975}`}, chain.Values("oracle/price/atom"))
}
