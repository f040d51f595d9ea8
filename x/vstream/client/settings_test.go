package client_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

// The home has every reader's setting of format 2, and a saved conflict between two headers.
func TestAReleasedHomeOpens(t *testing.T) {
	t.Parallel()
	user := clitest.New(t)
	require.NoError(t, os.CopyFS(user.Home, os.DirFS("testdata/home-v2")))
	settings, err := cli.ReadSettings(user.Home)
	require.NoError(t, err)
	require.Equal(t, cli.Settings{
		Nodes: []string{"https://node.invalid"}, Servers: []string{"https://server.invalid"}, Witnesses: []string{"https://witness.invalid"},
		TrustingPeriod: "240h", MaxAge: "30s", RequestTimeout: "15s", CAFile: "ca.pem",
		Headers: map[string][]string{"https://node.invalid": {"X-Api-Key: example"}},
	}, settings)

	shown := user.Output(t, "trust", "show", "-o", "text")
	require.Contains(t, shown, "240h0m0s, below the unbonding time of 504h0m0s")
	require.Regexp(t, `its header 938FB12F\w+ at height 7 conflicts with E45B088C\w+ from http://127.0.0.1:41989`, shown)
}

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "config"), 0o700))
	read := func(text string) (cli.Settings, error) {
		require.NoError(t, os.WriteFile(filepath.Join(home, "config", "reader.toml"), []byte(text), 0o600))
		return cli.ReadSettings(home)
	}
	for _, end := range []string{"\n", "\r\n", "\r"} {
		settings, err := read("\ufeff# mine" + end + "max-age = '30s'" + end)
		require.NoError(t, err)
		require.Equal(t, "30s", settings.MaxAge)
		_, err = read("# mine" + end + "max-age =\u00a0'30s'" + end)
		require.ErrorContains(t, err, "line 2 has a no-break space")
	}
}

func TestSourceFlagsKeepTheWitnesses(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "config"), 0o700))
	settings := "servers = ['https://server.example.com']\nwitnesses = ['https://witness.example.com']\n"
	require.NoError(t, os.WriteFile(filepath.Join(home, "config", "reader.toml"), []byte(settings), 0o600))
	cmd := &cobra.Command{}
	cmd.SetContext(t.Context())
	cmd.Flags().String("home", "", "")
	cli.AddReaderFlags(cmd)
	require.NoError(t, cmd.ParseFlags([]string{"--home", home, "--no-verify", "--node", "https://node.example.com"}))

	config, err := cli.ReaderConfig(cmd)
	require.NoError(t, err)
	require.Equal(t, []string{"https://node.example.com"}, config.Nodes)
	require.Empty(t, config.Servers)
	require.Equal(t, []string{"https://witness.example.com"}, config.Witnesses)
}
