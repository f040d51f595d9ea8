// Package mirror is an example of a module that follows another chain. It publishes
// every entry of a remote stream again, as the local stream mirror/N, where N is the ID
// of the query that feeds it. That query says which client and stream the copy is of.
//
// An account chooses what is copied, so a copy runs only while its owner may publish.
//
// It keeps no state: all it takes is a consumer and a publisher, handed over at wiring.
package mirror

import (
	"context"
	"errors"
	"strconv"

	"cosmossdk.io/core/address"
	errorsmod "cosmossdk.io/errors"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	streamkeeper "github.com/vstream-zone/vstream/x/vstream/keeper"
	streamtypes "github.com/vstream-zone/vstream/x/vstream/types"
	icqkeeper "github.com/vstream-zone/vstream/x/vstreamicq/keeper"
	icqtypes "github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// ModuleName names the module, its namespace and its consumer.
const ModuleName = "mirror"

// callbackGas is enough to publish the largest value to a new stream, at the default params.
const callbackGas = 2_300_000

// Stream returns the ID of the copy that a query feeds.
func Stream(queryID uint64) string { return ModuleName + "/" + name(queryID) }

func name(queryID uint64) string { return strconv.FormatUint(queryID, 10) }

// Handler publishes what the module's queries deliver.
type Handler struct{ publisher streamkeeper.Publisher }

// NewHandler returns the callbacks. publisher is that of the namespace [ModuleName].
func NewHandler(publisher streamkeeper.Publisher) Handler { return Handler{publisher} }

// OnValue appends the value to the copy.
func (h Handler) OnValue(ctx context.Context, query icqtypes.StreamQuery, entry icqtypes.Entry) error {
	if err := h.publisher.CheckAccount(ctx, query.Owner); err != nil {
		return err
	}
	_, err := h.publisher.UpdateState(ctx, name(query.ID), entry.Value)
	if errors.Is(err, streamtypes.ErrCellFull) {
		return icqtypes.ErrBusy // The next block has a new cell.
	}
	return err
}

// OnEnd ends the copy as its source ended.
func (h Handler) OnEnd(ctx context.Context, query icqtypes.StreamQuery, entry icqtypes.Entry) error {
	if err := h.publisher.CheckAccount(ctx, query.Owner); err != nil {
		return err
	}
	end := h.publisher.Finish
	if entry.Kind == streamtypes.EndStateFailed {
		end = h.publisher.Fail
	}
	_, err := end(ctx, name(query.ID), entry.Value)
	return err
}

// OnTimeout is never called, as the module's queries have no deadline.
func (Handler) OnTimeout(context.Context, icqtypes.StreamQuery) error { return nil }

// admit checks that an account may start a copy, and returns what the params add to a callback's gas.
func (h Handler) admit(goCtx context.Context, owner string) (extraGas uint64, err error) {
	ctx := sdk.UnwrapSDKContext(goCtx)
	before := ctx.GasMeter().GasConsumed()
	if err := h.publisher.CheckAccount(ctx, owner); err != nil {
		return 0, err
	}
	checkGas := ctx.GasMeter().GasConsumed() - before
	createGas, err := h.publisher.CreateStreamGas(ctx)
	return checkGas + createGas, err
}

type msgServer struct {
	handler   *Handler // nil if the app gave none
	consumer  icqkeeper.Consumer
	addresses address.Codec
}

func (s msgServer) Start(ctx context.Context, msg *MsgStart) (*MsgStartResponse, error) {
	owner, err := s.addresses.StringToBytes(msg.Owner)
	if err != nil {
		return nil, sdkerrors.ErrInvalidAddress.Wrap(err.Error())
	}
	var extraGas uint64
	if s.handler != nil {
		if extraGas, err = s.handler.admit(ctx, msg.Owner); err != nil {
			return nil, err
		}
	}
	id, err := s.consumer.Register(ctx, owner, icqtypes.Request{
		ClientID:         msg.ClientID,
		Stream:           msg.Stream,
		Mode:             icqtypes.ModeEvery,
		CallbackGasLimit: callbackGas + extraGas,
	}, nil)
	if errors.Is(err, icqtypes.ErrInvalidRequest) && extraGas > 0 {
		return nil, errorsmod.Wrapf(err, "a copy needs a max_callback_gas of %d, which includes vstream's create_stream_gas", callbackGas+extraGas)
	}
	return &MsgStartResponse{QueryID: id, Stream: Stream(id)}, err
}

func (s msgServer) Stop(ctx context.Context, msg *MsgStop) (*MsgStopResponse, error) {
	query, err := s.consumer.Query(ctx, msg.QueryID)
	if err != nil {
		return nil, err
	}
	if query.Owner != msg.Owner {
		return nil, sdkerrors.ErrUnauthorized.Wrapf("only %s may stop %s", query.Owner, Stream(query.ID))
	}
	return &MsgStopResponse{}, s.consumer.Cancel(ctx, query.ID)
}
