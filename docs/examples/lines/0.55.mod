module example.com/acmed

go 1.26.5

require (
	cosmossdk.io/client/v2 v2.11.0
	github.com/cosmos/cosmos-sdk v0.55.0
)
