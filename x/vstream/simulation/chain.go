package simulation

import (
	"fmt"
	"math/rand"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cosmos/gogoproto/proto"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/testutil/sims"
	sdk "github.com/cosmos/cosmos-sdk/types"
	simtypes "github.com/cosmos/cosmos-sdk/types/simulation"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// chain reaches the app through its query router, so that the module needs no
// keepers for the simulator's sake. Those queries see every publication so far,
// since each that follows EndBlock is flushed at once.
type chain struct {
	app      *baseapp.BaseApp
	ctx      sdk.Context
	txConfig client.TxConfig
}

func (c chain) query(method string, request, response proto.Message) error {
	handler := c.app.GRPCQueryRouter().Route(method)
	if handler == nil {
		return fmt.Errorf("the app does not serve %s", method)
	}
	data, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	reply, err := handler(c.ctx, &abci.RequestQuery{Data: data})
	if err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return proto.Unmarshal(reply.Value, response)
}

func (c chain) params() (types.Params, error) {
	var res types.QueryParamsResponse
	err := c.query("/vstream.v1.Query/Params", &types.QueryParamsRequest{}, &res)
	return res.Params, err
}

// streams returns the first page of heads.
func (c chain) streams(prefix string) ([]types.StreamHead, error) {
	var res types.QueryStreamsResponse
	err := c.query("/vstream.v1.Query/Streams", &types.QueryStreamsRequest{Prefix: prefix}, &res)
	return res.Streams, err
}

// cell is nil for a stream that does not exist.
func (c chain) cell(id string) (*types.StreamCell, error) {
	var res types.QueryCellsResponse
	if err := c.query("/vstream.v1.Query/Cells", &types.QueryCellsRequest{Ids: []string{id}}, &res); err != nil {
		return nil, err
	}
	return res.Streams[0].Cell, nil
}

// checkLog demands that the log, if the chain has one, ends where the journal does.
func (c chain) checkLog() error {
	var res types.LogHeadResponse
	if err := c.query("/vstream.v1.Log/Head", &types.LogHeadRequest{}, &res); err != nil || res.Log == nil {
		return err
	}
	journal, err := c.cell(types.JournalID)
	if err != nil {
		return err
	}
	return res.Log.ValidateAgainst(journal)
}

// deliver runs msg in a signed transaction with a random fee.
func (c chain) deliver(r *rand.Rand, signer simtypes.Account, msg sdk.Msg) error {
	var (
		address   = signer.Address.String()
		account   authtypes.QueryAccountInfoResponse
		spendable banktypes.QuerySpendableBalancesResponse
	)
	if err := c.query("/cosmos.auth.v1beta1.Query/AccountInfo", &authtypes.QueryAccountInfoRequest{Address: address}, &account); err != nil {
		return err
	}
	if err := c.query("/cosmos.bank.v1beta1.Query/SpendableBalances", &banktypes.QuerySpendableBalancesRequest{Address: address}, &spendable); err != nil {
		return err
	}
	fees, err := simtypes.RandomFees(r, c.ctx, sdk.NewCoins(spendable.Balances...))
	if err != nil {
		return err
	}
	tx, err := sims.GenSignedMockTx(r, c.txConfig, []sdk.Msg{msg}, fees, sims.DefaultGenTxGas, c.ctx.ChainID(),
		[]uint64{account.Info.AccountNumber}, []uint64{account.Info.Sequence}, signer.PrivKey)
	if err != nil {
		return err
	}
	_, _, err = c.app.SimDeliver(c.txConfig.TxEncoder(), tx)
	return err
}
