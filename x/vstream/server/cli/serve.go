// Package cli holds the commands "serve" and "archive", for vstreamd and for any chain's
// own binary. Their errors carry exit statuses as those of the client's commands do.
package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"

	readercli "github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/server"
)

// Commands returns serve and archive. They take the home folder from the root command's
// --home flag, and end when their context does.
func Commands() []*cobra.Command { return []*cobra.Command{serveCommand(), archiveCommand()} }

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a stream server beside a node: history, subscriptions and listeners",
		Long: `Run a stream server beside any unmodified node, until interrupted.

It verifies the chain from the home's trust root, and keeps all streams' history in an archive that
outlives the node's pruning. Readers reach it with --server and its HTTP address. A line that starts
with "listening" gives the addresses; GET /readyz says when the archive has caught up.

Its settings, and --node and --server, may also stand in config/server.toml under the flags' names.`,
		Example: cmdline.Examples("serve --node http://localhost:26657",
			"serve --db postgres://vstream@localhost/streams --http-address 0.0.0.0:26660 --cors-origin '*'",
			"serve --server https://streams.example.com   # backfill from another server"),
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return readercli.WithExitCode(serve(cmd)) },
	}
	readercli.AddReaderFlags(cmd)
	new(server.DefaultConfig(shownHome)).AddFlags(cmd.Flags())
	cmd.Flag(flags.FlagNode).Usage = "RPC `URL` of a node to follow; repeat it for failover"
	cmd.Flag(flagServer).Usage = "HTTP `URL` of another stream server to backfill from; repeat it for more"
	return cmd
}

// serverConfig returns a command's settings with the reader's. The servers that the home
// gives to readers are left out, since this may be one of them.
func serverConfig(cmd *cobra.Command) (server.Config, error) {
	config, err := loadConfig(cmdline.Home(cmd), cmd.Flags())
	if err != nil {
		return config, err
	}
	nodes, servers := config.Reader.Nodes, config.Reader.Servers
	if config.Reader, err = readercli.ReaderConfig(cmd); err != nil {
		return config, err
	}
	if len(nodes) == 0 {
		settings, err := readercli.ReadSettings(cmdline.Home(cmd))
		if err != nil {
			return config, err
		}
		if nodes = settings.Nodes; len(nodes) == 0 {
			nodes = []string{cmp.Or(sdkclient.GetClientContextFromCmd(cmd).NodeURI, "tcp://localhost:26657")}
		}
	}
	config.Reader.Nodes, config.Reader.Servers, config.Logger = nodes, servers, config.Reader.Logger
	return config, nil
}

func serve(cmd *cobra.Command) error {
	config, err := serverConfig(cmd)
	if err != nil {
		return err
	}
	s, err := server.Start(cmd.Context(), config)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "listening on %s, and for gRPC on %s\n", s.URL(), s.GRPCAddress())
	select {
	case <-cmd.Context().Done():
	case <-s.Done():
	}
	return s.Close()
}
