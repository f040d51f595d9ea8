package types

import (
	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/codec/legacy"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/msgservice"
)

// RegisterLegacyAminoCodec registers the messages under their Amino names.
func RegisterLegacyAminoCodec(cdc *codec.LegacyAmino) {
	legacy.RegisterAminoMsg(cdc, &MsgRegister{}, "vstreamicq/MsgRegister")
	legacy.RegisterAminoMsg(cdc, &MsgCancel{}, "vstreamicq/MsgCancel")
	legacy.RegisterAminoMsg(cdc, &MsgFund{}, "vstreamicq/MsgFund")
	legacy.RegisterAminoMsg(cdc, &MsgRetry{}, "vstreamicq/MsgRetry")
	legacy.RegisterAminoMsg(cdc, &MsgAnswer{}, "vstreamicq/MsgAnswer")
	legacy.RegisterAminoMsg(cdc, &MsgLink{}, "vstreamicq/MsgLink")
	legacy.RegisterAminoMsg(cdc, &MsgUpdateParams{}, "vstreamicq/MsgUpdateParams")
}

// RegisterInterfaces registers the messages and their responses.
func RegisterInterfaces(registry codectypes.InterfaceRegistry) {
	registry.RegisterImplementations((*sdk.Msg)(nil),
		&MsgRegister{}, &MsgCancel{}, &MsgFund{}, &MsgRetry{}, &MsgAnswer{}, &MsgLink{}, &MsgUpdateParams{})
	msgservice.RegisterMsgServiceDesc(registry, &_Msg_serviceDesc)
}
