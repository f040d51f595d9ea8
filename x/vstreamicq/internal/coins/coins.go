// Package coins reads the amounts that users type.
package coins

import (
	"fmt"

	sdk "github.com/cosmos/cosmos-sdk/types"
)

// Parse refuses a fraction of the smallest unit, which the SDK's parser would drop.
func Parse(what, text string) (sdk.Coins, error) {
	exact, err := sdk.ParseDecCoins(text)
	if err != nil {
		return nil, fmt.Errorf("%s takes coins such as 100stake: %w", what, err)
	}
	if _, fraction := exact.TruncateDecimal(); !fraction.IsZero() {
		return nil, fmt.Errorf("%s takes whole amounts of the smallest unit, not %q", what, text)
	}
	return sdk.ParseCoinsNormalized(text)
}
