package ticker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/grpc-ecosystem/grpc-gateway/runtime"

	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/codec"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"
)

// enabledKey is present while the ticker is on. The switch is state, not a node setting, because
// every validator has to publish the same values.
var enabledKey = []byte{0x01}

var (
	_ module.AppModule  = AppModule{} //nolint:staticcheck // module.NewManager takes it
	_ module.HasGenesis = AppModule{}
)

// Genesis is the module's part of a genesis file.
type Genesis struct {
	Enabled bool `json:"enabled"`
}

// JSON returns the form that a genesis file holds.
func (g Genesis) JSON() json.RawMessage {
	return fmt.Appendf(nil, `{"enabled":%t}`, g.Enabled)
}

// ParseGenesis reads the module's part of a genesis file.
func ParseGenesis(raw json.RawMessage) (Genesis, error) {
	var genesis Genesis
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&genesis); err != nil {
		return Genesis{}, fmt.Errorf(`the genesis of %s must be {"enabled": true} or false: %w`, ModuleName, err)
	}
	return genesis, nil
}

func (m AppModule) enabled(ctx context.Context) (bool, error) {
	return m.store.OpenKVStore(ctx).Has(enabledKey)
}

// DefaultGenesis switches the ticker on.
func (AppModule) DefaultGenesis(codec.JSONCodec) json.RawMessage {
	return Genesis{Enabled: true}.JSON()
}

// ValidateGenesis checks the module's part of a genesis file.
func (AppModule) ValidateGenesis(_ codec.JSONCodec, _ client.TxEncodingConfig, raw json.RawMessage) error {
	_, err := ParseGenesis(raw)
	return err
}

// InitGenesis stores the switch.
func (m AppModule) InitGenesis(ctx sdk.Context, _ codec.JSONCodec, raw json.RawMessage) {
	genesis, err := ParseGenesis(raw)
	if err == nil && genesis.Enabled {
		err = m.store.OpenKVStore(ctx).Set(enabledKey, []byte{1})
	}
	if err != nil {
		panic(err)
	}
}

// ExportGenesis returns the switch. The stream itself is vstream's to export.
func (m AppModule) ExportGenesis(ctx sdk.Context, _ codec.JSONCodec) json.RawMessage {
	enabled, err := m.enabled(ctx)
	if err != nil {
		panic(err)
	}
	return Genesis{Enabled: enabled}.JSON()
}

// Name returns [ModuleName].
func (AppModule) Name() string { return ModuleName }

// ConsensusVersion numbers the layout of the store.
func (AppModule) ConsensusVersion() uint64 { return 1 }

// IsAppModule marks a module.
func (AppModule) IsAppModule() {}

// IsOnePerModuleType marks a module.
func (AppModule) IsOnePerModuleType() {}

// RegisterInterfaces does nothing: the module has no messages.
func (AppModule) RegisterInterfaces(codectypes.InterfaceRegistry) {}

// RegisterLegacyAminoCodec does nothing: the module has no messages.
func (AppModule) RegisterLegacyAminoCodec(*codec.LegacyAmino) {}

// RegisterGRPCGatewayRoutes does nothing: the stream is the module's only interface.
func (AppModule) RegisterGRPCGatewayRoutes(client.Context, *runtime.ServeMux) {}
