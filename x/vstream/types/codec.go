package types

import (
	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/codec/legacy"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/msgservice"
	"github.com/cosmos/cosmos-sdk/x/authz"
)

// RegisterLegacyAminoCodec registers the messages and the authorization under their Amino names.
func RegisterLegacyAminoCodec(cdc *codec.LegacyAmino) {
	legacy.RegisterAminoMsg(cdc, &MsgUpdateState{}, "vstream/MsgUpdateState")
	legacy.RegisterAminoMsg(cdc, &MsgFinish{}, "vstream/MsgFinish")
	legacy.RegisterAminoMsg(cdc, &MsgFail{}, "vstream/MsgFail")
	legacy.RegisterAminoMsg(cdc, &MsgFork{}, "vstream/MsgFork")
	legacy.RegisterAminoMsg(cdc, &MsgUpdateParams{}, "vstream/MsgUpdateParams")
	cdc.RegisterConcrete(&PublishAuthorization{}, "vstream/PublishAuthorization", nil)
}

// RegisterInterfaces registers the messages, their responses and the authorization.
func RegisterInterfaces(registry codectypes.InterfaceRegistry) {
	registry.RegisterImplementations((*sdk.Msg)(nil),
		&MsgUpdateState{}, &MsgFinish{}, &MsgFail{}, &MsgFork{}, &MsgUpdateParams{})
	registry.RegisterImplementations((*authz.Authorization)(nil), &PublishAuthorization{})
	msgservice.RegisterMsgServiceDesc(registry, &_Msg_serviceDesc)
}
