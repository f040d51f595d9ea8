package app

import (
	"github.com/cosmos/gogoproto/proto"

	"cosmossdk.io/x/tx/signing"

	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/codec/address"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	"github.com/cosmos/cosmos-sdk/std"
	sdk "github.com/cosmos/cosmos-sdk/types"
	authtx "github.com/cosmos/cosmos-sdk/x/auth/tx"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
)

var (
	accountAddresses   = address.NewBech32Codec(sdk.Bech32PrefixAccAddr)
	validatorAddresses = address.NewBech32Codec(sdk.Bech32PrefixValAddr)
	consensusAddresses = address.NewBech32Codec(sdk.Bech32PrefixConsAddr)
)

// Encoding holds the codecs of an [App], which know the types of all its modules.
type Encoding struct {
	Codec    codec.Codec
	Amino    *codec.LegacyAmino
	TxConfig client.TxConfig
}

func newEncoding() Encoding {
	registry := must(codectypes.NewInterfaceRegistryWithOptions(codectypes.InterfaceRegistryOptions{
		ProtoFiles: proto.HybridResolver,
		SigningOptions: signing.Options{
			AddressCodec:          accountAddresses,
			ValidatorAddressCodec: validatorAddresses,
		},
	}))
	cdc, amino := codec.NewProtoCodec(registry), codec.NewLegacyAmino()
	std.RegisterInterfaces(registry)
	std.RegisterLegacyAminoCodec(amino)
	return Encoding{Codec: cdc, Amino: amino, TxConfig: authtx.NewTxConfig(cdc, authtx.DefaultSignModes)}
}

// ClientContext returns a client context that can encode and decode this chain's messages.
func (e Encoding) ClientContext() client.Context {
	return client.Context{}.
		WithCodec(e.Codec).
		WithInterfaceRegistry(e.Codec.InterfaceRegistry()).
		WithLegacyAmino(e.Amino).
		WithTxConfig(e.TxConfig).
		WithAccountRetriever(authtypes.AccountRetriever{})
}
