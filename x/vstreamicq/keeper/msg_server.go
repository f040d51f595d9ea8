package keeper

import (
	"context"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

type msgServer struct{ *Keeper }

// NewMsgServer returns the module's Msg service.
func NewMsgServer(k *Keeper) types.MsgServer { return msgServer{k} }

func (s msgServer) Register(ctx context.Context, msg *types.MsgRegister) (*types.MsgRegisterResponse, error) {
	owner, _, err := s.canonical(msg.Owner)
	if err != nil {
		return nil, err
	}
	id, err := s.register(sdk.UnwrapSDKContext(ctx), "", owner, msg.Request, msg.Budget)
	return &types.MsgRegisterResponse{QueryID: id}, err
}

// owned returns a pending query of the signer's.
func (s msgServer) owned(ctx sdk.Context, signer string, id uint64) (sdk.AccAddress, types.StreamQuery, error) {
	address, signer, err := s.canonical(signer)
	if err != nil {
		return nil, types.StreamQuery{}, err
	}
	q, err := s.changeable(ctx, id)
	if err == nil && q.Owner != signer {
		err = sdkerrors.ErrUnauthorized.Wrapf("%s does not own query %d", signer, id)
	}
	return address, q, err
}

func (s msgServer) Cancel(goCtx context.Context, msg *types.MsgCancel) (*types.MsgCancelResponse, error) {
	ctx := sdk.UnwrapSDKContext(goCtx)
	_, q, err := s.owned(ctx, msg.Owner, msg.QueryID)
	if err != nil {
		return nil, err
	}
	// A module may be waiting for the time-out, so it alone decides, while the app has it.
	if s.handlers[q.Consumer] != nil {
		return nil, sdkerrors.ErrUnauthorized.Wrapf("query %d feeds the module %s; stop it there", q.ID, q.Consumer)
	}
	return &types.MsgCancelResponse{}, s.close(ctx, q, q, types.StatusCanceled)
}

func (s msgServer) Fund(goCtx context.Context, msg *types.MsgFund) (*types.MsgFundResponse, error) {
	ctx := sdk.UnwrapSDKContext(goCtx)
	owner, q, err := s.owned(ctx, msg.Owner, msg.QueryID)
	if err != nil {
		return nil, err
	}
	if msg.Amount.Empty() {
		return nil, types.ErrInvalidRequest.Wrap("the amount is empty")
	}
	if err := s.checkBudget(ctx, q.Request.Fee, msg.Amount); err != nil {
		return nil, err
	}
	q.Budget = q.Budget.Add(msg.Amount...)
	emit(ctx, types.EventTypeFund, q, sdk.NewAttribute(types.AttributeAmount, msg.Amount.String()))
	if err := s.save(ctx, q, q); err != nil {
		return nil, err
	}
	return &types.MsgFundResponse{}, s.bank.SendCoinsFromAccountToModule(ctx, owner, types.ModuleName, msg.Amount)
}

func (s msgServer) Retry(goCtx context.Context, msg *types.MsgRetry) (_ *types.MsgRetryResponse, err error) {
	ctx := sdk.UnwrapSDKContext(goCtx)
	var q types.StreamQuery
	if msg.Sender == s.authority {
		q, err = s.changeable(ctx, msg.QueryID)
	} else {
		_, q, err = s.owned(ctx, msg.Sender, msg.QueryID)
	}
	if err != nil {
		return nil, err
	}
	return &types.MsgRetryResponse{}, s.retry(ctx, q, msg.CallbackGasLimit)
}

func (s msgServer) Answer(goCtx context.Context, msg *types.MsgAnswer) (*types.MsgAnswerResponse, error) {
	ctx := sdk.UnwrapSDKContext(goCtx)
	if err := msg.ValidateBasic(); err != nil {
		return nil, err
	}
	q, err := s.answerable(ctx, msg.QueryID)
	var entries []types.Entry
	if err == nil && q.Pending() {
		entries, err = s.verifyAnswer(ctx, q, msg)
	}
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return &types.MsgAnswerResponse{Status: q.Status}, nil
	}
	return s.deliver(ctx, q, msg.Relayer, entries)
}

func (s msgServer) Link(goCtx context.Context, msg *types.MsgLink) (*types.MsgLinkResponse, error) {
	ctx := sdk.UnwrapSDKContext(goCtx)
	if err := msg.ValidateBasic(); err != nil {
		return nil, err
	}
	q, err := s.answerable(ctx, msg.QueryID)
	if err == nil && q.Pending() {
		err = s.link(ctx, q, msg)
	}
	return &types.MsgLinkResponse{}, err
}

func (s msgServer) UpdateParams(ctx context.Context, msg *types.MsgUpdateParams) (*types.MsgUpdateParamsResponse, error) {
	if msg.Authority != s.authority {
		return nil, sdkerrors.ErrUnauthorized.Wrapf("only %s may change the params", s.authority)
	}
	if err := msg.Params.Validate(); err != nil {
		return nil, err
	}
	// On a chain whose genesis left the module out, this is what starts it.
	if next, err := s.nextID.Peek(ctx); err != nil {
		return nil, err
	} else if err := s.nextID.Set(ctx, max(next, 1)); err != nil {
		return nil, err
	}
	return &types.MsgUpdateParamsResponse{}, s.params.Set(ctx, msg.Params)
}
