package app_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	abci "github.com/cometbft/cometbft/abci/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/spf13/cobra"
	"github.com/spf13/viper"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/client/v2/autocli"
	"cosmossdk.io/core/appmodule"
	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/client"
	servercmd "github.com/cosmos/cosmos-sdk/server/cmd"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/x/vstream"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func Example() {
	chain := app.New(log.NewNopLogger(), dbm.NewMemDB(), viper.New())
	fmt.Println(chain.Modules.OrderEndBlockers)
	fmt.Println(string(chain.DefaultGenesis()["ticker"]))
	// Output:
	// [gov staking vstreamicq vstream]
	// {"enabled":true}
}

func TestBrokenGenesisIsAnError(t *testing.T) {
	for want, part := range map[string]json.RawMessage{
		"no entry for vstream": nil,
		"65536":                []byte(`{"params":{"max_value_bytes":70000,"max_cell_bytes":524288,"max_cell_values":1}}`),
		`unknown field "typo"`: []byte(`{"typo":1}`),
	} {
		c := newChain(t, devnet.Config{})
		c.editGenesis(func(state app.GenesisState) {
			if state[types.ModuleName] = part; part == nil {
				delete(state, types.ModuleName)
			}
		})
		_, err := c.InitChain(&abci.RequestInitChain{ChainId: c.genesis.ChainID, AppStateBytes: c.genesis.AppState})
		require.ErrorContains(t, err, want)
	}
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

// "make test-lines" compiles these on the other lines of the SDK. This catches the usual slip sooner.
func TestPackagesForEveryLineImportNoneOfOneLine(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", "-f", `{{if and .Module .Module.Main}}{{.ImportPath}} imports {{.Imports}}{{end}}`,
		"../x/vstream/module", "../x/vstream/client/cli", "../x/vstream/client/listener").Output()
	require.NoError(t, err)
	require.Contains(t, string(output), "x/vstream/keeper imports")
	for line := range strings.Lines(string(output)) {
		require.NotRegexp(t, `cosmossdk\.io/(store|log|x/|client)|/ibc-go/`, line)
	}
}

// "go mod tidy" loads the tests of all that a chain links, and ibc-go v10 does not resolve on SDK v0.55.
func TestTestsOfLinkedPackagesLeaveOutIBC(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", "-f", `{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}`,
		"../x/vstream/module", "../x/vstream/client/cli", "../x/vstream/server/cli").Output()
	require.NoError(t, err)
	const reaching = `{{range .Deps}}{{if eq . "github.com/cosmos/ibc-go/v10/modules/core/exported"}}{{$.ImportPath}}{{end}}{{end}}`
	output, err := exec.Command("go", append([]string{"list", "-test", "-f", reaching}, strings.Fields(string(linked))...)...).Output()
	require.NoError(t, err)
	require.Empty(t, strings.Fields(string(output)), "move the tests that import app or localnet to a folder of their own")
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
		"x/vstreamicq":     slices.Concat(heavy[1:], ours("app", "x/vstream/client", "x/vstream/keeper", "x/vstream/server", "x/vstreamicq/relayer")),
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
