module example.com/acmed

go 1.26.0

// Importing vstream asks for SDK v0.53. These hold the chain on its own line.
replace (
	cosmossdk.io/api => cosmossdk.io/api v0.7.6
	cosmossdk.io/client/v2 => cosmossdk.io/client/v2 v2.0.0-beta.5
	cosmossdk.io/collections => cosmossdk.io/collections v0.4.0
	cosmossdk.io/x/tx => cosmossdk.io/x/tx v0.13.7
	cosmossdk.io/x/upgrade => cosmossdk.io/x/upgrade v0.1.4
	github.com/cosmos/cosmos-sdk => github.com/cosmos/cosmos-sdk v0.50.15
)
