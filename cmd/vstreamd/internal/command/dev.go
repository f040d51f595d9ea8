package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"cosmossdk.io/log"

	"github.com/cosmos/cosmos-sdk/client/flags"
	"github.com/cosmos/cosmos-sdk/server"

	"github.com/vstream-zone/vstream/app/devnet"
	streamserver "github.com/vstream-zone/vstream/x/vstream/server"
)

const (
	flagValidators = "validators"
	flagNoTicker   = "no-ticker"

	// devLogLevel shows faults of the chain, and not peers and clients coming and going.
	devLogLevel = "p2p:disabled,rpc-server:disabled,*:error"
)

func devCommand() *cobra.Command {
	var (
		config   devnet.Config
		noTicker bool
		noServer bool
	)
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a local chain, ready for publishing and verified reading",
		Long: `Run a local chain until interrupted. It is created if the home is empty, and resumed otherwise.

The home gets a funded key "dev" in the unencrypted test keyring, all client settings and a trust
root, so other commands need only --home. A line that starts with "ready" says when they will work.

Everything listens on 127.0.0.1, on ports from N to N+49: RPC on N, gRPC on N+1, REST on N+2,
and the stream server's HTTP on N+3 and gRPC on N+4.
--chain-id, --validators and --no-ticker are fixed when the chain is created. The other flags
hold for one run. Use --log_level info to see the node's log.`,
		Example: `  vstreamd dev
  vstreamd dev --home /tmp/chain --block-time 200ms --validators 4 --port-base 30000`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			config.Ticker = !noTicker
			if config.Home, err = cmd.Flags().GetString(flags.FlagHome); err != nil {
				return err
			}
			if err := checkDevFlags(cmd, config); err != nil {
				return err
			}
			if config.Logger, err = devLogger(cmd); err != nil {
				return usageError{err}
			}
			return runDev(cmd.Context(), config, !noServer, cmd.OutOrStdout(), untilDone{cmd.Context(), cmd.ErrOrStderr()})
		},
	}
	set := cmd.Flags()
	set.DurationVar(&config.BlockTime, "block-time", time.Second, "pause after each block, at least 1ms")
	set.IntVar(&config.PortBase, "port-base", 26657, "first port `N` of the range to listen on")
	set.Uint64Var(&config.KeepVersions, "keep-versions", 0, "prune state to the last `N` heights, as soon as the SDK allows (default: keep all)")
	set.IntVar(&config.Validators, flagValidators, 1, fmt.Sprintf("run `N` validators, at most %d", devnet.MaxValidators))
	set.StringVar(&config.ChainID, flags.FlagChainID, devnet.DefaultChainID, "chain `ID`")
	set.BoolVar(&noTicker, flagNoTicker, false, "don't publish ticker/blocks in each block")
	set.BoolVar(&noServer, "no-server", false, "don't run the stream server")
	return cmd
}

// checkDevFlags refuses values out of range, and flags that a resumed chain could not honor.
func checkDevFlags(cmd *cobra.Command, config devnet.Config) error {
	if config.Validators == 0 {
		return usageError{fmt.Errorf("--%s must be at least 1", flagValidators)}
	}
	if err := config.Validate(); err != nil {
		return usageError{err}
	}
	chain, err := devnet.ReadChain(config.Home)
	if errors.Is(err, devnet.ErrNoChain) {
		return nil
	} else if err != nil {
		return err
	}
	for _, fixed := range []struct {
		flag       string
		has, asked any
	}{
		{flags.FlagChainID, chain.ID, config.ChainID},
		{flagValidators, chain.Validators, config.Validators},
		{flagNoTicker, !chain.Ticker, !config.Ticker},
	} {
		if cmd.Flags().Changed(fixed.flag) && fixed.has != fixed.asked {
			return usageError{fmt.Errorf("the chain in %s was created with --%s=%v: drop the flag to resume it, or choose an empty --home",
				config.Home, fixed.flag, fixed.has)}
		}
	}
	return nil
}

func devLogger(cmd *cobra.Command) (log.Logger, error) {
	ctx := server.NewDefaultContext()
	if err := ctx.Viper.BindPFlags(cmd.Flags()); err != nil {
		return nil, err
	}
	ctx.Viper.SetDefault(flags.FlagLogLevel, devLogLevel)
	return server.CreateSDKLogger(ctx, untilDone{cmd.Context(), cmd.ErrOrStderr()})
}

// untilDone drops what is written once ctx has ended: a stopping node logs errors that are none.
type untilDone struct {
	ctx context.Context
	out io.Writer
}

func (w untilDone) Write(p []byte) (int, error) {
	if w.ctx.Err() != nil {
		return len(p), nil
	}
	return w.out.Write(p)
}

// runDev runs the chain until ctx ends, which is no error.
func runDev(ctx context.Context, config devnet.Config, withServer bool, out, logs io.Writer) (err error) {
	network, err := devnet.Open(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, network.Close()) }()

	if network.Blank() {
		if err := setArchiveAside(config.Home, logs); err != nil {
			return err
		}
	}
	if err = network.Start(ctx); err == nil {
		err = setUpReaders(ctx, network)
	}
	var serverLines string
	var serverDone <-chan struct{}
	if err == nil && withServer {
		var s *streamserver.Server
		if s, err = startDevServer(ctx, config, logs); err == nil {
			defer func() { err = errors.Join(err, s.Close()) }()
			serverLines, serverDone = fmt.Sprintf("server %s (gRPC %s)\nweb    %[1]s/ (the explorer)\n", s.URL(), s.GRPCAddress()), s.Done()
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case errors.Is(err, devnet.ErrPortTaken):
		return fmt.Errorf("%w; stop what listens there, or choose another --port-base", err)
	case err != nil:
		return err
	}
	if err := announce(out, network, serverLines); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-serverDone:
	}
	return nil
}

func announce(out io.Writer, network *devnet.Network, serverLines string) error {
	key, err := network.Keyring.Key(devnet.Key)
	if err != nil {
		return err
	}
	address, err := key.GetAddress()
	if err != nil {
		return err
	}
	first := network.Nodes[0]
	text := fmt.Sprintf("home   %s\nkey    %s %s\nrpc    %s\ngrpc   %s\nrest   %s\n",
		network.Home(), devnet.Key, address, first.RPC, first.GRPC, first.REST)
	for index, node := range network.Nodes[1:] {
		text += fmt.Sprintf("node %d %s\n", index+1, node.RPC)
	}
	_, err = fmt.Fprintf(out, "%sready chain %s is running; stop it with Ctrl-C\n", text+serverLines, network.ChainID())
	return err
}
