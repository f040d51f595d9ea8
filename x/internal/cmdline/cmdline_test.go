package cmdline

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

// connect runs a command with two flags for addresses, in a home with the given reader.toml.
func connect(t *testing.T, settings string, args ...string) (c Connection, _ error) {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "config"), 0o700))
	require.NoError(t, os.WriteFile(SettingsPath(home, ReaderFile), []byte(settings), 0o600))
	cmd := &cobra.Command{Use: "acme-d", SilenceErrors: true, SilenceUsage: true}
	cmd.Flags().String("home", home, "")
	nodes, servers := cmd.Flags().StringArray("node", nil, ""), cmd.Flags().StringArray("server", nil, "")
	AddConnectionFlags(cmd, "node", "server")
	cmd.RunE = func(*cobra.Command, []string) (err error) {
		c, err = ReadConnection(cmd, *nodes, *servers)
		return err
	}
	cmd.SetArgs(append([]string{}, args...))
	return c, cmd.ExecuteContext(t.Context())
}

func TestHeadersGoOnlyToTheirAddress(t *testing.T) {
	t.Setenv("SOME_KEY", "k$1\n")
	c, err := connect(t, "[headers]\n'b.example/' = ['A: file', 'C: ${SOME_KEY}']\n'unused.example' = 'A: ${UNSET}'\n",
		"--node", "a.example/${SOME_KEY}", "--header", "a:1", "--header", " A : 2:3 ", "--server", "b.example", "--header", "A: $flag", "--node", "c.example")
	require.NoError(t, err)
	require.Equal(t, map[string]http.Header{"a.example/k$1": {"A": {"1", "2:3"}}, "b.example": {"A": {"$flag"}, "C": {"k$1"}}}, c.Headers)

	c, err = connect(t, "", "--header", "A: 1", "--node", "a.example")
	require.NoError(t, err)
	require.Equal(t, map[string]http.Header{"a.example": {"A": {"1"}}}, c.Headers)

	t.Setenv("ACME_D_HEADER", "A: 1")
	_, err = connect(t, "", "--node", "a.example", "--server", "b.example")
	require.ErrorContains(t, err, "any of 2 addresses")
}

func TestFlagsWinOverTheEnvironmentAndThatOverTheFile(t *testing.T) {
	timeout := func(args ...string) time.Duration {
		c, err := connect(t, "Request-Timeout = '1s'", args...)
		require.NoError(t, err)
		return c.RequestTimeout
	}
	require.Equal(t, time.Second, timeout())
	t.Setenv("ACME_D_REQUEST_TIMEOUT", "2s")
	require.Equal(t, 2*time.Second, timeout())
	require.Equal(t, 3*time.Second, timeout("--request-timeout", "3s"))
}

func TestBadSettingsShowNoKey(t *testing.T) {
	for settings, want := range map[string]string{
		"'https://a.example/s3cr3t' = 'A: s3cr3t'":                       "no such setting",
		"headers = ['A: s3cr3t']":                                        "under [headers]",
		"[headers]\nX-Api-Key = 's3cr3t'":                                "under [headers]",
		"[headers]\n'a.example' = 's3cr3t'":                              "a colon",
		"[headers]\n'a.example' = \"A: s3cr3t\\nB: 1\"":                  "line break",
		"[headers]\n'http://a.b/s3cr3t' = []\n'http://a.b/s3cr3t' = []":  "already defined",
		"'https://me:a s3cr3t@a.example' = 'a password with a space'":    "no such setting",
		"nodes = [https://me:s3cr3t@a.example]":                          "line 1",
		"'https://me:12/s3cr3t@a.example/s3cr3t?s3cr3t#s3cr3t' = 'A: 1'": "no such setting",
	} {
		_, err := connect(t, settings, "--node", "a.example")
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "s3cr3t")
	}
}

func TestACallersOwnFlagOfTheSameNameStays(t *testing.T) {
	cmd := &cobra.Command{}
	AddConnectionFlags(cmd)
	own := cmd.Flags().Bool("header", false, "")
	require.NoError(t, cmd.ParseFlags([]string{"--header"}))
	require.True(t, *own)
}
