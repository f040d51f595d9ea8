package main_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
)

func TestUsageErrors(t *testing.T) {
	t.Parallel()
	cli := clitest.New(t)
	for line, want := range map[string]string{
		"nonsense":                         `unknown command "nonsense"`,
		"keys nonsense":                    `unknown command "nonsense" for "vstreamd keys"`,
		"query vstream cel --height 3":     "did you mean cell",
		"tx vstream update --from dev":     "update-state",
		"dev --nonsense":                   "unknown flag: --nonsense",
		"dev --block-time soon":            `invalid argument "soon"`,
		"dev --block-time 0s":              "at least 1ms",
		"dev --validators 11":              "from 1 to 10",
		"dev --port-base 65530":            "port base must be",
		"dev --chain-id a/b":               "chain ID must be",
		"tx vstream finish name":           "accepts 2 arg(s)",
		"tx vstream fail a b --hex --file": "none of the others can be",
		"latest nonsense":                  "invalid stream ID\n",
		"query vstream cell":               "accepts 1 arg(s)",
	} {
		result := cli.Run(t, strings.Fields(line)...)
		require.Equal(t, 2, result.Status, "%s: %s", line, result.Stderr)
		require.Contains(t, result.Stderr, want, line)
		require.NotContains(t, result.Stderr, "Flags:", line)
		require.Empty(t, result.Stdout, line)
	}
}

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	cli := clitest.New(t)
	require.Contains(t, cli.Output(t, "dev", "--help"), "Examples:")
	require.Contains(t, cli.Output(t, "tx", "vstream"), "Available Commands:")
	require.NotEmpty(t, cli.Output(t, "version"))
	require.NoDirExists(t, cli.Home+"/config", "none of these needs a home")
}
