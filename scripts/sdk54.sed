# Ports Go code from SDK v0.53 and ibc-go v10 to SDK v0.54 and ibc-go v11. For sed -E.
s|"cosmossdk.io/store|"github.com/cosmos/cosmos-sdk/store/v2|
s|"cosmossdk.io/log"|"cosmossdk.io/log/v2"|
s|"cosmossdk.io/x/|"github.com/cosmos/cosmos-sdk/x/|
s|/ibc-go/v10/|/ibc-go/v11/|
s|vstream/x/vstreamicq|vstream/x/sdk54/vstreamicq|
s|vstream/testutil/streamtest|vstream/testutil/sdk54/streamtest|

# The store no longer takes metrics.
\|/store/v2/metrics"|d
s|, metrics\.NewNoOpMetrics\(\)||
