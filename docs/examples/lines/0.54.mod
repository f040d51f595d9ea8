module example.com/acmed

go 1.26.5

require (
	github.com/CosmWasm/wasmd v0.70.4
	github.com/cosmos/cosmos-sdk v0.54.4
)
