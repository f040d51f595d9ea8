package simchain

import (
	"context"
	"strings"
	"sync"

	abci "github.com/cometbft/cometbft/abci/types"
	cmttypes "github.com/cometbft/cometbft/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/gogoproto/proto"

	"cosmossdk.io/log"
	storetypes "cosmossdk.io/store/types"
	"cosmossdk.io/x/tx/signing"

	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/codec/address"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/bech32"
	authtx "github.com/cosmos/cosmos-sdk/x/auth/tx"

	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	addressPrefix = "cosmos"
	// OtherStore names the chain's second store. [Chain.OtherStore] writes to it.
	OtherStore = "bank"
)

// Address returns an account address for [Block.Msgs], made from a word. That of
// "authority" may change the params.
func Address(word string) string {
	var raw [20]byte
	copy(raw[:], word)
	text, err := bech32.ConvertAndEncode(addressPrefix, raw[:])
	if err != nil {
		panic(err) // any 20 bytes encode
	}
	return text
}

// OtherStore returns a store that is not the module's, in which a block can plant
// what a valid proof of the wrong store will show.
func (c *Chain) OtherStore(ctx sdk.Context) storetypes.KVStore { return ctx.KVStore(c.app.otherKey) }

type app struct {
	db       dbm.DB
	txConfig client.TxConfig
	keeper   *keeper.Keeper
	otherKey *storetypes.KVStoreKey

	mu    sync.Mutex // a node's one lock for all ABCI calls
	base  *baseapp.BaseApp
	block Block // the one being made

	claiming   sync.Mutex
	publishers map[string]keeper.Publisher
	options    Options
}

func newApp(db dbm.DB, chainID string) (*app, error) {
	addressCodec := address.NewBech32Codec(addressPrefix)
	registry, err := codectypes.NewInterfaceRegistryWithOptions(codectypes.InterfaceRegistryOptions{
		ProtoFiles:     proto.HybridResolver,
		SigningOptions: signing.Options{AddressCodec: addressCodec, ValidatorAddressCodec: addressCodec},
	})
	if err != nil {
		return nil, err
	}
	types.RegisterInterfaces(registry)

	storeKey, transientKey := storetypes.NewKVStoreKey(types.StoreKey), storetypes.NewTransientStoreKey(types.TransientStoreKey)
	a := &app{
		db:         db,
		txConfig:   authtx.NewTxConfig(codec.NewProtoCodec(registry), authtx.DefaultSignModes),
		keeper:     keeper.NewKeeper(storeKey, transientKey, addressCodec, Address("authority")),
		otherKey:   storetypes.NewKVStoreKey(OtherStore),
		publishers: map[string]keeper.Publisher{},
	}
	a.base = baseapp.NewBaseApp("simchain", log.NewNopLogger(), db, a.txConfig.TxDecoder(),
		baseapp.SetChainID(chainID), baseapp.SetIAVLDisableFastNode(true), baseapp.SetIAVLSyncPruning(true))
	a.base.SetInterfaceRegistry(registry)
	a.base.MountStores(storeKey, transientKey, a.otherKey)
	types.RegisterMsgServer(a.base.MsgServiceRouter(), keeper.NewMsgServer(a.keeper))
	types.RegisterQueryServer(a.base.GRPCQueryRouter(), keeper.NewQueryServer(a.keeper))
	types.RegisterLogServer(a.base.GRPCQueryRouter(), keeper.NewLogServer(a.keeper))

	a.base.SetInitChainer(func(ctx sdk.Context, _ *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
		ctx.KVStore(a.otherKey).Set([]byte{0}, []byte{1}) // an empty store proves nothing
		err := a.keeper.InitGenesis(ctx, a.options.Genesis)
		if a.options.Format1 {
			ctx.KVStore(storeKey).Delete(types.LogKey())
		}
		return &abci.ResponseInitChain{}, err
	})
	a.base.SetBeginBlocker(func(ctx sdk.Context) (sdk.BeginBlock, error) {
		ctx = ctx.WithEventManager(sdk.NewEventManager())
		if a.block.Begin != nil {
			a.block.Begin(ctx)
		}
		return sdk.BeginBlock{Events: ctx.EventManager().ABCIEvents()}, nil
	})
	a.base.SetEndBlocker(func(ctx sdk.Context) (sdk.EndBlock, error) {
		ctx = ctx.WithEventManager(sdk.NewEventManager())
		err := a.keeper.EndBlock(ctx)
		if err == nil && a.block.Late != nil {
			a.block.Late(ctx)
		}
		return sdk.EndBlock{Events: ctx.EventManager().ABCIEvents()}, err
	})
	return a, a.base.LoadLatestVersion()
}

func (a *app) initChain(options Options) error {
	a.options = options
	_, err := a.base.InitChain(&abci.RequestInitChain{ChainId: options.ChainID, InitialHeight: options.InitialHeight})
	return err
}

func (a *app) publisher(namespace string) keeper.Publisher {
	a.claiming.Lock()
	defer a.claiming.Unlock()
	if _, claimed := a.publishers[namespace]; !claimed {
		a.publishers[namespace] = a.keeper.Publisher(namespace)
	}
	return a.publishers[namespace]
}

func splitID(id string) (namespace, name string) {
	namespace, name, _ = strings.Cut(id, "/")
	return namespace, name
}

func (a *app) encode(msgs []sdk.Msg) ([][]byte, error) {
	txs := make([][]byte, len(msgs))
	for i, msg := range msgs {
		builder := a.txConfig.NewTxBuilder()
		err := builder.SetMsgs(msg)
		if err == nil {
			txs[i], err = a.txConfig.TxEncoder()(builder.GetTx())
		}
		if err != nil {
			return nil, err
		}
	}
	return txs, nil
}

func (a *app) execute(meta *cmttypes.BlockMeta, txs [][]byte, block Block) (*abci.ResponseFinalizeBlock, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.block = block
	results, err := a.base.FinalizeBlock(&abci.RequestFinalizeBlock{
		Txs:                txs,
		Hash:               meta.BlockID.Hash,
		Height:             meta.Header.Height,
		Time:               meta.Header.Time,
		NextValidatorsHash: meta.Header.NextValidatorsHash,
		ProposerAddress:    meta.Header.ProposerAddress,
	})
	if err != nil {
		return nil, err
	}
	_, err = a.base.Commit()
	return results, err
}

func (a *app) query(req abci.RequestQuery) (*abci.ResponseQuery, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.base.Query(context.Background(), &req)
}

func (a *app) export() (*types.GenesisState, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	ctx, err := a.base.CreateQueryContext(a.base.LastBlockHeight(), false)
	if err != nil {
		return nil, err
	}
	return a.keeper.ExportGenesis(ctx)
}

// copyAt returns an app with a copy of the state, rolled back to height.
func (a *app) copyAt(height int64) (*app, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	it, err := a.db.Iterator(nil, nil)
	if err != nil {
		return nil, err
	}
	defer it.Close()
	db := dbm.NewMemDB()
	for ; it.Valid(); it.Next() {
		if err := db.Set(it.Key(), it.Value()); err != nil {
			return nil, err
		}
	}
	rolledBack, err := newApp(db, a.base.ChainID())
	if err != nil {
		return nil, err
	}
	if err := rolledBack.base.CommitMultiStore().RollbackToVersion(height); err != nil {
		return nil, err
	}
	return newApp(db, a.base.ChainID())
}
