package app_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/gogoproto/proto"
	"github.com/spf13/viper"
	"github.com/stretchr/testify/require"

	errorsmod "cosmossdk.io/errors"
	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/client/tx"
	"github.com/cosmos/cosmos-sdk/crypto/keyring"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/tx/signing"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"
	govtypes "github.com/cosmos/cosmos-sdk/x/gov/types"
	govv1 "github.com/cosmos/cosmos-sdk/x/gov/types/v1"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	alice = devnet.Key // She has all the votes.
	bob   = "bob"

	ampleGas = 100_000_000
)

var governance = authtypes.NewModuleAddress(govtypes.ModuleName).String()

// chain drives the real application through ABCI, one block at a time.
type chain struct {
	*app.App
	t       *testing.T
	db      dbm.DB
	keys    keyring.Keyring
	genesis *genutiltypes.AppGenesis
	now     time.Time
	signed  map[string]uint64 // Transactions signed for the next block, by key.
}

// newChain returns a chain that is wired but has not read its genesis.
func newChain(t *testing.T, config devnet.Config) *chain {
	t.Helper()
	config.Home, config.PortBase, config.BlockTime, config.Keys = t.TempDir(), 1, time.Second, []string{bob}
	files, err := devnet.Open(config) // It only writes the genesis and the keys.
	require.NoError(t, err)
	require.NoError(t, files.Close())
	genesis, err := genutiltypes.AppGenesisFromFile(filepath.Join(config.Home, "config", "genesis.json"))
	require.NoError(t, err)

	c := &chain{t: t, db: dbm.NewMemDB(), keys: files.Keyring, genesis: genesis, now: genesis.GenesisTime, signed: map[string]uint64{}}
	c.restart()
	return c
}

// startChain returns a chain after its first block.
func startChain(t *testing.T, config devnet.Config) *chain {
	t.Helper()
	c := newChain(t, config)
	c.init()
	c.commit()
	return c
}

func (c *chain) restart() {
	c.App = app.New(log.NewNopLogger(), c.db, viper.New(),
		baseapp.SetChainID(c.genesis.ChainID), baseapp.SetIAVLSyncPruning(true))
	require.NoError(c.t, c.LoadLatestVersion())
}

func (c *chain) init() {
	c.t.Helper()
	_, err := c.InitChain(&abci.RequestInitChain{
		ChainId:         c.genesis.ChainID,
		Time:            c.now,
		InitialHeight:   max(c.genesis.InitialHeight, 1),
		AppStateBytes:   c.genesis.AppState,
		ConsensusParams: new(c.genesis.Consensus.Params.ToProto()),
	})
	require.NoError(c.t, err)
}

func (c *chain) editGenesis(edit func(app.GenesisState)) {
	var state app.GenesisState
	require.NoError(c.t, json.Unmarshal(c.genesis.AppState, &state))
	edit(state)
	encoded, err := json.Marshal(state)
	require.NoError(c.t, err)
	c.genesis.AppState = encoded
}

// block commits a block of the transactions, whatever their outcome.
func (c *chain) block(txs ...[]byte) *abci.ResponseFinalizeBlock {
	c.t.Helper()
	height := max(c.LastBlockHeight()+1, c.genesis.InitialHeight)
	result, err := c.FinalizeBlock(&abci.RequestFinalizeBlock{Height: height, Time: c.now, Txs: txs})
	require.NoError(c.t, err)
	_, err = c.Commit()
	require.NoError(c.t, err)
	c.now = c.now.Add(time.Second)
	clear(c.signed)
	return result
}

// commit commits a block in which every transaction has to succeed.
func (c *chain) commit(txs ...[]byte) *abci.ResponseFinalizeBlock {
	c.t.Helper()
	result := c.block(txs...)
	for i, outcome := range result.TxResults {
		require.NoError(c.t, txError(outcome), "transaction %d", i)
	}
	return result
}

func txError(outcome *abci.ExecTxResult) error {
	if outcome.IsOK() {
		return nil
	}
	return errorsmod.ABCIError(outcome.Codespace, outcome.Code, outcome.Log)
}

func (c *chain) account(key string) sdk.AccAddress {
	record, err := c.keys.Key(key)
	require.NoError(c.t, err)
	address, err := record.GetAddress()
	require.NoError(c.t, err)
	return address
}

func (c *chain) address(key string) string { return c.account(key).String() }

// factory prepares key's next transaction.
func (c *chain) factory(key string) tx.Factory {
	factory := tx.Factory{}.WithTxConfig(c.TxConfig).WithChainID(c.genesis.ChainID).WithKeybase(c.keys).
		WithFromName(key).WithSignMode(signing.SignMode_SIGN_MODE_DIRECT).WithGas(ampleGas)
	account := c.AccountKeeper.GetAccount(c.NewContext(true), c.account(key))
	if account == nil {
		return factory // The chain has not started.
	}
	return factory.WithAccountNumber(account.GetAccountNumber()).WithSequence(account.GetSequence() + c.signed[key])
}

func (c *chain) signWith(factory tx.Factory, msgs ...sdk.Msg) []byte {
	c.t.Helper()
	builder, err := factory.BuildUnsignedTx(msgs...)
	require.NoError(c.t, err)
	require.NoError(c.t, tx.Sign(context.Background(), factory, factory.FromName(), builder, true))
	signed, err := c.TxConfig.TxEncoder()(builder.GetTx())
	require.NoError(c.t, err)
	c.signed[factory.FromName()]++
	return signed
}

func (c *chain) sign(key string, msgs ...sdk.Msg) []byte { return c.signWith(c.factory(key), msgs...) }

// estimate returns what --gas auto would ask for.
func (c *chain) estimate(key string, msgs ...sdk.Msg) (uint64, error) {
	unsigned, err := c.factory(key).WithGas(0).WithSimulateAndExecute(true).BuildSimTx(msgs...)
	require.NoError(c.t, err)
	gas, _, err := c.Simulate(unsigned)
	return gas.GasUsed, err
}

func (c *chain) update(key, name string, values ...string) *types.MsgUpdateState {
	return &types.MsgUpdateState{Owner: c.address(key), Name: name, Values: toBytes(values...)}
}

func toBytes(values ...string) (all [][]byte) {
	for _, value := range values {
		all = append(all, []byte(value))
	}
	return all
}

// proposal returns the messages that submit a chain's first proposal and vote for it.
func (c *chain) proposal(msgs ...sdk.Msg) []sdk.Msg {
	deposit := govv1.DefaultParams().MinDeposit
	submit, err := govv1.NewMsgSubmitProposal(msgs, deposit, c.address(alice), "", "Title", "Summary", false)
	require.NoError(c.t, err)
	return []sdk.Msg{submit, govv1.NewMsgVote(c.account(alice), 1, govv1.OptionYes, "")}
}

// endVoting makes the next block the one that executes proposals.
func (c *chain) endVoting() { c.now = c.now.Add(time.Hour) }

func (c *chain) query(method string, height int64, request, response proto.Message) error {
	return c.queryPath("/vstream.v1.Query/"+method, height, request, response)
}

func (c *chain) queryPath(path string, height int64, request, response proto.Message) error {
	answer, err := c.Query(context.Background(), &abci.RequestQuery{
		Path: path, Height: height, Data: c.Codec.MustMarshal(request),
	})
	require.NoError(c.t, err)
	if !answer.IsOK() {
		return errorsmod.ABCIError(answer.Codespace, answer.Code, answer.Log)
	}
	return proto.Unmarshal(answer.Value, response)
}

// cell reads the store as a reader would, and returns nil if the stream is absent.
func (c *chain) cell(id string, height int64) *types.StreamCell {
	c.t.Helper()
	answer, err := c.Query(context.Background(), &abci.RequestQuery{Path: "/store/vstream/key", Height: height, Data: types.StreamKey(id)})
	require.NoError(c.t, err)
	require.Empty(c.t, answer.Log)
	if answer.Value == nil {
		return nil
	}
	cell, err := types.DecodeCell(answer.Value)
	require.NoError(c.t, err)
	require.NoError(c.t, cell.Validate())
	return cell
}

// history follows a stream's prior pointers to its start, checks each link, and returns the
// values oldest first.
func (c *chain) history(id string) (values []string) {
	c.t.Helper()
	cell := c.cell(id, 0)
	require.NotNil(c.t, cell, id)
	for link := (&types.Position{Sequence: cell.Sequence, Digest: cell.Digest}); ; {
		var kept []string
		for offset, digest := range cell.Digests() {
			kept = append(kept, string(cell.Values[offset]))
			if cell.FirstSequence()+uint64(offset) == link.Sequence {
				require.Equal(c.t, link.Digest, digest[:])
				break
			}
		}
		require.Equal(c.t, link.Sequence, cell.Prior.GetSequence()+uint64(len(kept)))
		values = slices.Concat(kept, values)
		if link = cell.Prior; link == nil {
			return values
		}
		cell = c.cell(link.Stream, link.Height)
	}
}

// eventsOf lists "type stream first..last" for a block's vstream events.
func eventsOf(result *abci.ResponseFinalizeBlock) (lines []string) {
	var events []abci.Event
	for _, outcome := range result.TxResults {
		events = append(events, outcome.Events...)
	}
	for _, event := range append(events, result.Events...) {
		if event.Type != types.EventTypePublish && event.Type != types.EventTypeCell {
			continue
		}
		value := map[string]string{}
		for _, attribute := range event.Attributes {
			value[attribute.Key] = attribute.Value
		}
		lines = append(lines, event.Type+" "+value[types.AttributeStream]+" "+value[types.AttributeFirstSequence]+".."+value[types.AttributeSequence])
	}
	return lines
}
