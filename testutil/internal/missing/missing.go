// Package missing answers ABCI queries as a node would that lacks some heights,
// given one that has them.
package missing

import (
	"math"
	"strings"

	abci "github.com/cometbft/cometbft/abci/types"

	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"
)

// Ask puts a query to an application.
type Ask func(abci.RequestQuery) (*abci.ResponseQuery, error)

// Future answers for a height that the node has not reached.
func Future(ask Ask, req abci.RequestQuery) (*abci.ResponseQuery, error) {
	height := req.Height
	req.Height = math.MaxInt64
	res, err := ask(req)
	if err == nil && res.Height == math.MaxInt64 {
		res.Height = height
	}
	return res, err
}

// Pruned answers for a height that the node no longer has. A store cannot tell
// that from a future one; a module's query service can.
func Pruned(ask Ask, req abci.RequestQuery, latest int64) (*abci.ResponseQuery, error) {
	if strings.HasPrefix(req.Path, "/store/") {
		if req.Prove && req.Height == 1 {
			return ask(req) // refused before the store is looked at
		}
		return Future(ask, req)
	}
	return sdkerrors.QueryResult(sdkerrors.ErrNotFound.Wrapf(
		"failed to load state at height %d; version mismatch on immutable IAVL tree; version does not exist. "+
			"Version has either been pruned, or is for a future block height (latest height: %d)",
		req.Height, latest), false), nil
}
