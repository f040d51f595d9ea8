package txnode

import (
	"errors"

	sdkmath "cosmossdk.io/math"

	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	cryptotypes "github.com/cosmos/cosmos-sdk/crypto/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	txtypes "github.com/cosmos/cosmos-sdk/types/tx"
	"github.com/cosmos/cosmos-sdk/types/tx/signing"
)

// Tx is a transaction with one signer. It pays Fees, and GasPrices for its Gas.
type Tx struct {
	ChainID                 string
	PubKey                  cryptotypes.PubKey
	AccountNumber, Sequence uint64
	Msgs                    []sdk.Msg
	Memo                    string
	TimeoutHeight           int64
	Gas                     uint64
	GasPrices               sdk.DecCoins
	Fees                    sdk.Coins
	FeeGranter              string
}

// Encode assembles the transaction itself, because the SDK's builder writes addresses
// with the prefix of this process rather than that of the chain.
func (t Tx) Encode(sign func([]byte) ([]byte, error)) ([]byte, error) {
	packedMsgs, msgErr := txtypes.SetMsgs(t.Msgs)
	packedKey, keyErr := codectypes.NewAnyWithValue(t.PubKey)
	if err := errors.Join(msgErr, keyErr); err != nil {
		return nil, err
	}
	body, bodyErr := (&txtypes.TxBody{Messages: packedMsgs, Memo: t.Memo, TimeoutHeight: uint64(t.TimeoutHeight)}).Marshal()
	auth, authErr := (&txtypes.AuthInfo{
		SignerInfos: []*txtypes.SignerInfo{{
			PublicKey: packedKey,
			ModeInfo:  &txtypes.ModeInfo{Sum: &txtypes.ModeInfo_Single_{Single: &txtypes.ModeInfo_Single{Mode: signing.SignMode_SIGN_MODE_DIRECT}}},
			Sequence:  t.Sequence,
		}},
		Fee: &txtypes.Fee{Amount: t.Fee(), GasLimit: t.Gas, Granter: t.FeeGranter},
	}).Marshal()
	doc, docErr := (&txtypes.SignDoc{BodyBytes: body, AuthInfoBytes: auth, ChainId: t.ChainID, AccountNumber: t.AccountNumber}).Marshal()
	if err := errors.Join(bodyErr, authErr, docErr); err != nil {
		return nil, err
	}
	signature, err := sign(doc)
	if err != nil {
		return nil, err
	}
	return (&txtypes.TxRaw{BodyBytes: body, AuthInfoBytes: auth, Signatures: [][]byte{signature}}).Marshal()
}

// Fee returns what the transaction pays.
func (t Tx) Fee() sdk.Coins {
	fee := t.Fees
	for _, price := range t.GasPrices {
		fee = fee.Add(sdk.NewCoin(price.Denom, price.Amount.MulInt(sdkmath.NewIntFromUint64(t.Gas)).Ceil().RoundInt()))
	}
	return fee
}
