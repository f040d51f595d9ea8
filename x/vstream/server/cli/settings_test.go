package cli

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func homeWith(t *testing.T, settings string) string {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "config"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, "config", "server.toml"), []byte(settings), 0o600))
	return home
}

func TestFlagsWinOverTheFile(t *testing.T) {
	home := homeWith(t, "db = 'data/a.db'\nretention = '1h'\nmax-subscriptions = 5\ncors-origin = ['https://a.example']\nnode = 'http://a.example'\n")
	set := serveCommand().Flags()
	require.NoError(t, set.Parse([]string{"--max-subscriptions=6", "--cors-origin=https://b.example"}))
	config, err := loadConfig(home, set)
	require.NoError(t, err)
	require.Equal(t, filepath.Join(home, "data", "a.db"), config.DB)
	require.Equal(t, time.Hour, config.Retention)
	require.Equal(t, 6, config.Subscriptions.Max)
	require.Equal(t, []string{"https://b.example"}, config.CORSOrigins)
	require.Equal(t, []string{"http://a.example"}, config.Reader.Nodes)
	require.Equal(t, "127.0.0.1:26660 127.0.0.1:26661", config.HTTPAddress+" "+config.GRPCAddress)
}

func TestTimesMayBeInDays(t *testing.T) {
	const day = 24 * time.Hour
	home, set := homeWith(t, "retention = '90d'\nprefix-retention = ['ticker/=1w', 'audit/ = 0']\n"), serveCommand().Flags()
	config, err := loadConfig(home, set)
	require.NoError(t, err)
	require.Equal(t, 90*day, config.Retention)
	require.Equal(t, map[string]time.Duration{"ticker/": 7 * day, "audit/": 0}, config.RetentionByPrefix)

	require.NoError(t, set.Parse([]string{"--retention=1.5d12h", "--keep-headers=2w", "--prefix-retention=dex/=30d"}))
	config, err = loadConfig(home, set)
	require.NoError(t, err)
	require.Equal(t, []time.Duration{2 * day, 14 * day}, []time.Duration{config.Retention, config.KeepHeaders})
	require.Equal(t, map[string]time.Duration{"dex/": 30 * day}, config.RetentionByPrefix)
	require.ErrorContains(t, set.Set("retention", "90"), `such as "90d"`)
}

func TestBadSettingsAreExplained(t *testing.T) {
	for settings, reason := range map[string]string{
		"retension = '1h'":          "no such setting",
		"prefix-retention = 'a/'":   "not a valid PREFIX=TIME",
		"retention = '1y'":          `"1y" is not a valid duration`,
		"retention = 30":            `"30" is not a valid duration`,
		"db = ['a', 'b']":           "not a list",
		"[db]\npath = 'a'":          "it takes text",
		"cache-mib = 1\ndb = a.db":  "line 2",
		"max-subscriptions = 1.024": "not a valid int",
	} {
		_, err := HomeConfig(homeWith(t, settings))
		require.ErrorContains(t, err, reason)
	}
}
