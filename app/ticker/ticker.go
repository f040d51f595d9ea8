// Package ticker is the smallest example of a module that publishes. At the start of each block
// it appends a value like this one to the stream ticker/blocks:
//
//	{"height":9,"time":"2023-11-14T22:13:40.5Z"}
//
// All that it takes is a [keeper.Publisher], handed over at wiring, and one call in BeginBlock.
package ticker

import (
	"context"
	"encoding/json"
	"time"

	"cosmossdk.io/core/appmodule"
	"cosmossdk.io/core/store"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/keeper"
)

const (
	// ModuleName names the module, its store and its namespace.
	ModuleName = "ticker"
	// Stream is the ID that readers follow.
	Stream = ModuleName + "/" + streamName

	streamName = "blocks"
)

// Tick is one value of the stream, published as JSON.
type Tick struct {
	Height int64     `json:"height"`
	Time   time.Time `json:"time"`
}

// AppModule publishes a [Tick] in each block, unless its genesis switched it off.
type AppModule struct {
	store     store.KVStoreService
	publisher keeper.Publisher
}

var _ appmodule.HasBeginBlocker = AppModule{}

// NewAppModule returns the module. publisher is that of the namespace [ModuleName].
func NewAppModule(store store.KVStoreService, publisher keeper.Publisher) AppModule {
	return AppModule{store: store, publisher: publisher}
}

// BeginBlock publishes the block's tick. An error from a block hook halts the chain, and no tick
// is worth that, so a refusal is only logged. A refused publish changes nothing.
func (m AppModule) BeginBlock(ctx context.Context) error {
	block := sdk.UnwrapSDKContext(ctx)
	if err := m.tick(block); err != nil {
		block.Logger().Error("tick not published", "module", ModuleName, "err", err)
	}
	return nil
}

func (m AppModule) tick(ctx sdk.Context) error {
	if enabled, err := m.enabled(ctx); err != nil || !enabled {
		return err
	}
	value, err := json.Marshal(Tick{Height: ctx.BlockHeight(), Time: ctx.BlockTime().UTC()})
	if err != nil {
		return err
	}
	_, err = m.publisher.UpdateState(ctx, streamName, value)
	return err
}
