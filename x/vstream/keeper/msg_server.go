package keeper

import (
	"context"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

type msgServer struct{ keeper *Keeper }

// NewMsgServer returns the module's Msg service.
func NewMsgServer(k *Keeper) types.MsgServer { return msgServer{k} }

func (s msgServer) UpdateState(ctx context.Context, msg *types.MsgUpdateState) (*types.MsgUpdateStateResponse, error) {
	id, sequence, err := s.publish(ctx, msg.Owner, msg.Name,
		publication{values: msg.Values, kind: types.EndStateOpen, firstSequence: msg.FirstSequence})
	if err != nil {
		return nil, err
	}
	return &types.MsgUpdateStateResponse{ID: id, Sequence: sequence}, nil
}

func (s msgServer) Finish(ctx context.Context, msg *types.MsgFinish) (*types.MsgFinishResponse, error) {
	id, sequence, err := s.publish(ctx, msg.Owner, msg.Name,
		publication{values: [][]byte{msg.Value}, kind: types.EndStateFinished, firstSequence: msg.FirstSequence})
	if err != nil {
		return nil, err
	}
	return &types.MsgFinishResponse{ID: id, Sequence: sequence}, nil
}

func (s msgServer) Fail(ctx context.Context, msg *types.MsgFail) (*types.MsgFailResponse, error) {
	id, sequence, err := s.publish(ctx, msg.Owner, msg.Name,
		publication{values: [][]byte{msg.Reason}, kind: types.EndStateFailed, firstSequence: msg.FirstSequence})
	if err != nil {
		return nil, err
	}
	return &types.MsgFailResponse{ID: id, Sequence: sequence}, nil
}

func (s msgServer) Fork(ctx context.Context, msg *types.MsgFork) (*types.MsgForkResponse, error) {
	id, sequence, err := s.publish(ctx, msg.Owner, msg.Name,
		publication{values: msg.Values, kind: types.EndStateOpen, fork: &branch{parent: msg.Parent, sequence: msg.ParentSequence}})
	if err != nil {
		return nil, err
	}
	return &types.MsgForkResponse{ID: id, Sequence: sequence}, nil
}

func (s msgServer) UpdateParams(ctx context.Context, msg *types.MsgUpdateParams) (*types.MsgUpdateParamsResponse, error) {
	if msg.Authority != s.keeper.authority {
		return nil, sdkerrors.ErrUnauthorized.Wrapf("only %s may change the params, not %q", s.keeper.authority, msg.Authority)
	}
	if err := s.keeper.SetParams(ctx, msg.Params); err != nil {
		return nil, err
	}
	return &types.MsgUpdateParamsResponse{}, nil
}

// publish completes p with the ID that name has in the owner's namespace.
func (s msgServer) publish(ctx context.Context, owner, name string, p publication) (id string, sequence uint64, err error) {
	// Bech32 may be written in upper case, and an account has one namespace.
	address, err := s.keeper.addressCodec.StringToBytes(owner)
	if err != nil {
		return "", 0, sdkerrors.ErrInvalidAddress.Wrapf("owner: %v", err)
	}
	namespace, err := s.keeper.addressCodec.BytesToString(address)
	if err != nil {
		return "", 0, sdkerrors.ErrInvalidAddress.Wrapf("owner: %v", err)
	}
	p.id, p.account = namespace+"/"+name, namespace
	sequence, err = s.keeper.publish(sdk.UnwrapSDKContext(ctx), p)
	return p.id, sequence, err
}
