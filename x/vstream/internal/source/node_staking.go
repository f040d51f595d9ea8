package source

import (
	"context"

	"github.com/vstream-zone/vstream/x/internal/transport"
)

// Where x/staking keeps its params, on every line of the SDK.
const (
	StakingStore     = "staking"
	StakingParamsKey = "\x51"
)

// ProveStakingParams returns their proof. The error is [transport.Refused] if the chain has no such store.
func (n *Node) ProveStakingParams(ctx context.Context, height int64) (Proof, error) {
	result, err := n.Query(ctx, transport.Query{Path: "/store/" + StakingStore + "/key", Data: []byte(StakingParamsKey), Height: height, Prove: true})
	return Proof{Value: result.Value, Ops: result.Proof}, err
}
