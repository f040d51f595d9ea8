package faultproxy

import (
	abci "github.com/cometbft/cometbft/abci/types"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"

	"github.com/vstream-zone/vstream/testutil/internal/missing"
)

func lag(x *exchange, f *activeFault) (err error) {
	switch x.call.Method {
	case methodStatus:
		return editResult(x, methodStatus, func(status *coretypes.ResultStatus) error {
			s := &status.SyncInfo
			if s.LatestBlockHeight <= f.Height {
				return nil
			}
			c, err := fetch[coretypes.ResultCommit](x, methodCommit, atHeight(f.Height))
			if err == nil {
				s.LatestBlockHeight, s.LatestBlockTime, s.LatestBlockHash, s.LatestAppHash = c.Height, c.Time, c.Hash(), c.AppHash
			}
			return err
		})
	case methodInfo:
		return editResult(x, methodInfo, func(info *coretypes.ResultABCIInfo) error {
			if info.Response.LastBlockHeight <= f.Height {
				return nil
			}
			c, err := fetch[coretypes.ResultCommit](x, methodCommit, atHeight(f.Height+1))
			if err == nil {
				info.Response.LastBlockHeight, info.Response.LastBlockAppHash = f.Height, c.AppHash
			}
			return err
		})
	case methodQuery, methodBlock, methodCommit, methodResults, methodValidators:
		return lagAtHeight(x, f)
	}
	return nil
}

func lagAtHeight(x *exchange, f *activeFault) error {
	newest := f.Height
	if x.call.Method == methodValidators {
		newest++ // a node knows who signs its next block
	}
	if x.call.height == 0 && x.answer.Error != nil || x.call.height != 0 && x.call.height <= newest {
		return nil
	}
	info, err := fetch[coretypes.ResultABCIInfo](x, methodInfo, map[string]any{})
	switch {
	case err != nil || info.Response.LastBlockHeight < f.Height:
		return err
	case x.call.height == 0:
		x.answer, err = x.askAt(newest)
		return err
	case x.call.Method == methodQuery:
		return x.replaceQuery(func() (*abci.ResponseQuery, error) { return missing.Future(x.askQuery, x.call.query) })
	}
	x.fail("height %d must be less than or equal to the current blockchain height %d", x.call.height, newest)
	return nil
}

func pruneState(x *exchange, f *activeFault) error {
	if x.call.height <= 0 || !f.coversHeight(x.call.height) {
		return nil
	}
	return x.replaceQuery(func() (*abci.ResponseQuery, error) {
		info, err := fetch[coretypes.ResultABCIInfo](x, methodInfo, map[string]any{})
		if err != nil {
			return nil, err
		}
		if latest := info.Response.LastBlockHeight; x.call.height <= latest {
			return missing.Pruned(x.askQuery, x.call.query, latest)
		}
		return missing.Future(x.askQuery, x.call.query)
	})
}

func pruneBlocks(x *exchange, f *activeFault) error {
	switch x.call.Method {
	case methodCommit, methodResults, methodValidators:
		if 0 < x.call.height && x.call.height < f.Height {
			x.fail("height %d is not available, lowest height is %d", x.call.height, f.Height)
		}
	}
	return editResult(x, methodStatus, func(status *coretypes.ResultStatus) error {
		s := &status.SyncInfo
		c, err := fetch[coretypes.ResultCommit](x, methodCommit, atHeight(max(min(f.Height, s.LatestBlockHeight), s.EarliestBlockHeight)))
		if err == nil {
			s.EarliestBlockHeight, s.EarliestBlockTime, s.EarliestBlockHash, s.EarliestAppHash = c.Height, c.Time, c.Hash(), c.AppHash
		}
		return err
	})
}
