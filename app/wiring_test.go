package app_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/spf13/cobra"
	"github.com/spf13/viper"
	"github.com/stretchr/testify/require"

	runtimev1 "cosmossdk.io/api/cosmos/app/runtime/v1alpha1"
	appv1 "cosmossdk.io/api/cosmos/app/v1alpha1"
	authmodulev1 "cosmossdk.io/api/cosmos/auth/module/v1"
	"cosmossdk.io/client/v2/autocli"
	"cosmossdk.io/core/appmodule"
	"cosmossdk.io/depinject"
	"cosmossdk.io/depinject/appconfig"
	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/runtime"
	servercmd "github.com/cosmos/cosmos-sdk/server/cmd"
	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/x/vstream"
	"github.com/vstream-zone/vstream/x/vstream/keeper"
	"github.com/vstream-zone/vstream/x/vstream/types"
	vstreammodule "github.com/vstream-zone/vstream/x/vstream/types/module"
)

func Example() {
	chain := app.New(log.NewNopLogger(), dbm.NewMemDB(), viper.New())
	fmt.Println(chain.Modules.OrderEndBlockers)
	fmt.Println(string(chain.DefaultGenesis()["ticker"]))
	// Output:
	// [gov staking vstream]
	// {"enabled":true}
}

func TestWiringByDepinject(t *testing.T) {
	config := appconfig.Compose(&appv1.Config{Modules: []*appv1.ModuleConfig{
		{Name: "runtime", Config: appconfig.WrapAny(&runtimev1.Module{
			AppName: "minimal", InitGenesis: []string{"auth", types.ModuleName}, EndBlockers: []string{types.ModuleName},
		})},
		{Name: "auth", Config: appconfig.WrapAny(&authmodulev1.Module{Bech32Prefix: "cosmos"})},
		{Name: types.ModuleName, Config: appconfig.WrapAny(&vstreammodule.Module{})},
	}})
	var (
		builder *runtime.AppBuilder
		streams *keeper.Keeper
	)
	require.NoError(t, depinject.Inject(depinject.Configs(config, depinject.Supply(log.NewNopLogger())), &builder, &streams))
	minimal := builder.Build(dbm.NewMemDB(), nil)
	publisher := streams.Publisher("oracle")

	smaller := types.DefaultParams()
	smaller.MaxValueBytes = 100
	// The SDK's own InitChainer insists on validators, and this chain has no staking.
	minimal.SetInitChainer(func(ctx sdk.Context, _ *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
		require.NoError(t, streams.InitGenesis(ctx, types.DefaultGenesis()))
		byDefaultAuthority := &types.MsgUpdateParams{Authority: governance, Params: smaller}
		_, err := minimal.MsgServiceRouter().Handler(byDefaultAuthority)(ctx, byDefaultAuthority)
		require.NoError(t, err)
		_, err = publisher.UpdateState(ctx, "price", []byte("9.41"))
		return &abci.ResponseInitChain{}, err
	})
	require.NoError(t, minimal.Load(true))
	_, err := minimal.InitChain(&abci.RequestInitChain{Time: time.Unix(1, 0)})
	require.NoError(t, err)
	_, err = minimal.FinalizeBlock(&abci.RequestFinalizeBlock{Height: 1, Time: time.Unix(1, 0)})
	require.NoError(t, err)
	_, err = minimal.Commit()
	require.NoError(t, err)

	answer, err := minimal.Query(t.Context(), &abci.RequestQuery{Path: "/store/vstream/key", Data: types.StreamKey("oracle/price")})
	require.NoError(t, err)
	cell, err := types.DecodeCell(answer.Value)
	require.NoError(t, err)
	require.Equal(t, toBytes("9.41"), cell.Values)
}

// A chain that mounts none of our commands still gets working ones from autocli.
func TestAutoCLITransactions(t *testing.T) {
	blank := app.New(log.NewNopLogger(), dbm.NewMemDB(), viper.New())
	owner := `"owner":"` + governance + `","name":"a",`
	for line, want := range map[string]string{
		"update-state a 6869 6f6b --first-sequence 3": `MsgUpdateState",` + owner + `"values":["aGk=","b2s="],"first_sequence":"3"`,
		"finish a 6869":   `MsgFinish",` + owner + `"value":"aGk="`,
		"fail a 6869":     `MsgFail",` + owner + `"reason":"aGk="`,
		"fork a b/c 6869": `MsgFork",` + owner + `"parent":"b/c","parent_sequence":"0","values":["aGk="]`,
	} {
		clientCtx := blank.ClientContext().WithHomeDir(t.TempDir())
		root := &cobra.Command{Use: "chaind", PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return client.SetCmdClientContextHandler(clientCtx, cmd)
		}}
		require.NoError(t, autocli.AppOptions{
			Modules:               map[string]appmodule.AppModule{types.ModuleName: vstream.AppModule{}},
			ClientCtx:             clientCtx,
			AddressCodec:          blank.AccountKeeper.AddressCodec(),
			ValidatorAddressCodec: blank.StakingKeeper.ValidatorAddressCodec(),
			ConsensusAddressCodec: blank.StakingKeeper.ConsensusAddressCodec(),
		}.EnhanceRootCommand(root))
		var output strings.Builder
		root.SetOut(&output)
		root.SetArgs(strings.Fields("tx vstream " + line + " --generate-only --keyring-backend memory --chain-id c --from " + governance))
		require.NoError(t, root.ExecuteContext(servercmd.CreateExecuteContext(t.Context())))
		require.Contains(t, output.String(), want)
	}
}

func TestImportRule(t *testing.T) {
	const project = "github.com/vstream-zone/vstream/"
	// The SDK itself links lib/pq, for CometBFT's indexer.
	heavy := []string{"github.com/cosmos/ibc-go", "modernc.org/", "github.com/jackc/", "github.com/coder/websocket"}
	ours := func(folders ...string) (paths []string) {
		for _, folder := range folders {
			paths = append(paths, project+folder)
		}
		return paths
	}
	outer := ours("app", "cmd", "testutil", "x/vstream/server", "x/vstreamicq")
	for folder, forbidden := range map[string][]string{
		"x/vstream":        slices.Concat(heavy, outer, ours("x/vstream/client")),
		"x/vstream/keeper": slices.Concat(heavy, outer, ours("x/vstream/client")),
		"x/vstream/types":  slices.Concat(heavy, outer, ours("x/vstream/client", "x/vstream/keeper")),
		"cmd/vstreamd":     ours("testutil/localnet", "testutil/clitest", "testutil/needs"),
	} {
		output, err := exec.Command("go", "list", "-deps", project+folder).Output()
		require.NoError(t, err)
		linked := strings.Fields(string(output))
		require.Contains(t, linked, project+"x/vstream/types")
		for _, path := range linked {
			for _, prefix := range forbidden {
				require.False(t, strings.HasPrefix(path, prefix), "%s links %s", folder, path)
			}
		}
	}
}
