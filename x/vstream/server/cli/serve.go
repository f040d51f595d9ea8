// Package cli holds the commands "serve" and "archive", for vstreamd and for any chain's
// own binary. Their errors carry exit statuses as those of the client's commands do.
package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	readercli "github.com/vstream-zone/vstream/x/vstream/client/cli"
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
Without --node it follows the nodes of config/reader.toml, or else that of config/client.toml.

SIGHUP reads the TLS certificate again, and keeps the old one if that fails. After SIGTERM, requests
have 2 seconds to end, and the process ends within 5. The log goes to standard error.

Its settings, and --node and --server, may also stand in config/server.toml under the flags' names.
Flags win, and relative paths in the file start at the home. Times may be in days, such as 90d.
Witnesses, headers, the CA file and the request time-out stand in config/reader.toml.`,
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
func serverConfig(cmd *cobra.Command, needsNode bool) (server.Config, error) {
	home, set := cmdline.Home(cmd), cmd.Flags()
	config, err := loadConfig(home, set)
	if err != nil {
		return config, err
	}
	nodes := config.Reader.Nodes
	if !needsNode && set.Changed(flagServer) {
		nodes = nil
	} else if len(nodes) == 0 {
		settings, err := cmdline.ReadSettings(home)
		if err != nil {
			return config, err
		}
		if nodes = settings.Nodes; len(nodes) == 0 {
			nodes = []string{cmp.Or(sdkclient.GetClientContextFromCmd(cmd).NodeURI, "tcp://localhost:26657")}
		}
	}
	// As flags, these replace the readers' sources.
	for name, addresses := range map[string][]string{flags.FlagNode: nodes, flagServer: config.Reader.Servers} {
		if set.Changed(name) {
			continue
		}
		for _, address := range addresses {
			if err := set.Set(name, address); err != nil {
				return config, err
			}
		}
	}
	config.Reader, err = readercli.ReaderConfig(cmd)
	return config, err
}

// serverLogger follows the root command's --log_format and --log_level, if it has them.
// Of a list of levels by module, the one for * counts.
func serverLogger(cmd *cobra.Command) *slog.Logger {
	setting := func(name string) string {
		if flag := cmd.Flag(name); flag != nil {
			return flag.Value.String()
		}
		return ""
	}
	var level slog.Level
	for name := range strings.SplitSeq(setting(flags.FlagLogLevel), ",") {
		if name = strings.TrimPrefix(name, "*:"); name == "disabled" {
			return slog.New(slog.DiscardHandler)
		}
		_ = level.UnmarshalText([]byte(name)) // another module's leaves it as it is
	}
	options := &slog.HandlerOptions{Level: level}
	if setting(flags.FlagLogFormat) == flags.OutputFormatJSON {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
}

func serve(cmd *cobra.Command) error {
	config, err := serverConfig(cmd, true)
	if err != nil {
		return err
	}
	config.Logger, config.Reader.Logger = serverLogger(cmd), nil
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	defer signal.Stop(hangUp)
	s, err := server.Start(cmd.Context(), config)
	if err != nil {
		return err
	}
	if config.PrivateAddress != "" {
		fmt.Fprintf(cmd.OutOrStdout(), "metrics and listeners are on %s\n", s.PrivateURL())
	}
	fmt.Fprintf(cmd.OutOrStdout(), "listening on %s, and for gRPC on %s\n", s.URL(), s.GRPCAddress())
	for {
		select {
		case <-cmd.Context().Done():
			return s.Close()
		case <-s.Done():
			return s.Close()
		case <-hangUp:
			if err := s.ReloadTLS(); err != nil {
				config.Logger.Error("cannot read the certificate again, so the old one stays", "error", err)
			}
		}
	}
}
