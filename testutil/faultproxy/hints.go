package faultproxy

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	abci "github.com/cometbft/cometbft/abci/types"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// editHeads lets change alter the heads and the height of a Heads or Streams answer.
func editHeads(x *exchange, f *activeFault, change func(heads *[]types.StreamHead, height *int64) error) error {
	switch x.call.query.Path {
	case pathHeads:
		var m types.QueryHeadsResponse
		return x.editMessage(f, &m, func() error { return change(&m.Streams, &m.Height) })
	case pathStreams:
		var m types.QueryStreamsResponse
		return x.editMessage(f, &m, func() error { return change(&m.Streams, &m.Height) })
	}
	return nil
}

func hideChange(x *exchange, f *activeFault) error {
	return editHeads(x, f, func(heads *[]types.StreamHead, _ *int64) error {
		var shown []types.StreamHead
		for _, head := range *heads {
			if !f.coversStream(head.ID) || head.Height <= f.Height {
				shown = append(shown, head)
				continue
			}
			if f.Height == 0 {
				continue
			}
			then, err := x.askQuery(abci.RequestQuery{Path: pathStore, Data: types.StreamKey(head.ID), Height: f.Height})
			if err != nil {
				return err
			}
			if len(then.Value) > 0 {
				if head, err = types.DecodeHead(head.ID, then.Value); err != nil {
					return err
				}
				shown = append(shown, head)
			}
		}
		*heads = shown
		return nil
	})
}

func hideStream(x *exchange, f *activeFault) error {
	if x.call.query.Path != pathStreams {
		return nil
	}
	return editHeads(x, f, func(heads *[]types.StreamHead, _ *int64) error {
		*heads = slices.DeleteFunc(*heads, func(head types.StreamHead) bool { return f.coversStream(head.ID) })
		return nil
	})
}

func farHeight(x *exchange, f *activeFault) error {
	raise := func(height *int64) { *height = cmp.Or(f.Height, *height+farAhead) }
	var claimed int64
	err := errors.Join(
		editResult(x, methodStatus, func(r *coretypes.ResultStatus) error {
			raise(&r.SyncInfo.LatestBlockHeight)
			return nil
		}),
		editResult(x, methodInfo, func(r *coretypes.ResultABCIInfo) error {
			raise(&r.Response.LastBlockHeight)
			return nil
		}),
		editHeads(x, f, func(heads *[]types.StreamHead, height *int64) error {
			raise(height)
			claimed = *height
			for i, head := range *heads {
				if f.coversStream(head.ID) {
					(*heads)[i].Height = claimed
				}
			}
			return nil
		}))
	if err != nil || claimed == 0 {
		return err
	}
	return x.editQuery(func(res *abci.ResponseQuery) error {
		res.Height = claimed
		return nil
	})
}

func hideEvents(x *exchange, f *activeFault) error {
	return editResult(x, methodResults, func(r *coretypes.ResultBlockResults) error {
		if f.coversHeight(r.Height) {
			r.FinalizeBlockEvents = withoutModuleEvents(r.FinalizeBlockEvents, f)
			for _, tx := range r.TxsResults {
				tx.Events = withoutModuleEvents(tx.Events, f)
			}
		}
		return nil
	})
}

func withoutModuleEvents(events []abci.Event, f *activeFault) []abci.Event {
	return slices.DeleteFunc(events, func(event abci.Event) bool {
		return strings.HasPrefix(event.Type, types.ModuleName+"_") && slices.ContainsFunc(event.Attributes,
			func(a abci.EventAttribute) bool { return a.Key == types.AttributeStream && f.coversStream(a.Value) })
	})
}
