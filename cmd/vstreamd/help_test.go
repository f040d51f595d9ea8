package main_test

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	dbm "github.com/cosmos/cosmos-db"
	"github.com/spf13/cobra"
	"github.com/spf13/viper"
	"github.com/stretchr/testify/require"

	"cosmossdk.io/log"

	"github.com/vstream-zone/vstream/app"
	"github.com/vstream-zone/vstream/cmd/vstreamd/internal/command"
	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

// ourCommands returns the root's grouped commands, the tx and query commands of this project's
// modules, and all that stand below those.
func ourCommands(root *cobra.Command) (ours []*cobra.Command) {
	modules := app.New(log.NewNopLogger(), dbm.NewMemDB(), viper.New()).Modules.Modules
	for _, top := range root.Commands() {
		if top.GroupID != "" {
			ours = append(ours, top)
		} else if top.Name() == "tx" || top.Name() == "query" {
			for _, cmd := range top.Commands() {
				if module := modules[cmd.Name()]; module != nil && strings.HasPrefix(reflect.Indirect(reflect.ValueOf(module)).Type().PkgPath(), modulePath) {
					ours = append(ours, cmd)
				}
			}
		}
	}
	for i := 0; i < len(ours); i++ {
		ours = append(ours, ours[i].Commands()...)
	}
	return ours
}

func TestEveryCommandHasAnExample(t *testing.T) {
	root, err := command.NewRoot()
	require.NoError(t, err)
	// An invocation ends at a pipe or the like, or with its line.
	invocations, flags := regexp.MustCompile(`vstreamd ((?:\\\n|'[^']*'|[^|;&)#\n])*)`), regexp.MustCompile(`(?:^|\s)--([\w-]+)`)
	var paths []string
	for _, cmd := range append(ourCommands(root), root) {
		paths = append(paths, cmd.CommandPath())
		t.Run(cmd.CommandPath(), func(t *testing.T) {
			require.NotEmpty(t, cmd.Short)
			require.Contains(t, cmd.UsageString(), "Examples:\n"+cmd.Example)
			require.Contains(t, cmd.Example, cmd.CommandPath())
			for _, invocation := range invocations.FindAllStringSubmatch(cmd.Example, -1) {
				line := regexp.MustCompile(`'[^']*'`).ReplaceAllString(invocation[1], "quoted")
				shown, _, err := root.Find(strings.Fields(line))
				require.NoError(t, err, line)
				for _, flag := range flags.FindAllStringSubmatch(line, -1) {
					require.NotNil(t, shown.Flag(flag[1]), "%s has no flag --%s", shown.CommandPath(), flag[1])
				}
			}
		})
	}
	require.Subset(t, paths, []string{"vstreamd dev", "vstreamd trust set", "vstreamd query vstream heads", "vstreamd tx vstream grant"})
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	shell := clitest.New(t)
	for _, name := range []string{"bash", "zsh", "fish"} {
		require.Contains(t, shell.Output(t, "completion", name), "__complete", name)
	}
	require.Contains(t, shell.Output(t, "__complete", "fol"), "follow\t")
	require.Contains(t, shell.Output(t, "__complete", "tx", "vstream", "grant", "someone", ""), "update-state\n")
	require.NoDirExists(t, shell.Home+"/config")
}

func TestMount(t *testing.T) {
	names := func(parent *cobra.Command) (names []string) {
		for _, cmd := range parent.Commands() {
			names = append(names, cmd.Name())
		}
		return names
	}
	root := &cobra.Command{Use: "chaind"}
	require.NoError(t, cli.Mount(root))
	require.Subset(t, names(root), []string{"latest", "follow", "history", "trust", "prove", "verify", "publish", "tx"})

	verifying := &cobra.Command{Use: "chaind"}
	verifying.AddCommand(&cobra.Command{Use: "verify"})
	require.NoError(t, cli.Mount(verifying))
	require.Subset(t, names(verifying), []string{"prove", "verify", "vstream-verify"})

	taken := &cobra.Command{Use: "chaind"}
	taken.AddCommand(&cobra.Command{Use: "announce", Aliases: []string{"publish"}})
	require.ErrorContains(t, cli.Mount(taken), `has a command "publish" already`)
	require.Equal(t, []string{"announce"}, names(taken))
}
