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
	legacy.RegisterAminoMsg(cdc, &MsgUpdateState{}, "vstream/MsgUpdateState")
	legacy.RegisterAminoMsg(cdc, &MsgFinish{}, "vstream/MsgFinish")
	legacy.RegisterAminoMsg(cdc, &MsgFail{}, "vstream/MsgFail")
	legacy.RegisterAminoMsg(cdc, &MsgFork{}, "vstream/MsgFork")
	legacy.RegisterAminoMsg(cdc, &MsgUpdateParams{}, "vstream/MsgUpdateParams")
}

// RegisterInterfaces registers the messages and their responses.
func RegisterInterfaces(registry codectypes.InterfaceRegistry) {
	registry.RegisterImplementations((*sdk.Msg)(nil),
		&MsgUpdateState{}, &MsgFinish{}, &MsgFail{}, &MsgFork{}, &MsgUpdateParams{})
	msgservice.RegisterMsgServiceDesc(registry, &_Msg_serviceDesc)
}
