package relayer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/version"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstreamicq/internal/coins"
)

const help = `Answer the queries that another chain, the destination, puts to this one's streams, until interrupted.

The source is read like by any reader: from the home's settings and trust root, or from --node or
--server. --to and --from name nodes of the destination, and a funded key there that nothing else uses.

Without --client, the relayer uses the IBC client that its key created, and creates one if there is
none. It then prints "ready" and the client's ID, which is what queries name. It stores nothing.`

const example = `  APP relay --home ~/source --to http://localhost:30000 --from relayer --keyring-dir ~/destination
  APP relay --to https://rpc.example.com --client 07-tendermint-4 --from relayer --gas-prices 0.025stake --metrics 127.0.0.1:9464`

type options struct {
	Config
	from, gasPrices, minFee, metrics string
}

// Command returns the "relay" command. It expects the SDK's client context, for the
// keyring, and runs until its own context ends.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:     "relay",
		Short:   "Carry this chain's streams to a chain that follows them",
		Long:    help,
		Example: strings.ReplaceAll(example, "APP", version.AppName),
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cli.WithExitCode(o.run(cmd)) },
	}
	cli.AddReaderFlags(cmd)
	set := cmd.Flags()
	set.StringArrayVar(&o.Nodes, "to", nil, "RPC `URL` of a node of the destination; repeat it for failover")
	cmdline.AddConnectionFlags(cmd, "to")
	set.StringVar(&o.from, flags.FlagFrom, "", "name or address of the `key` that signs on the destination")
	set.StringVar(&o.ClientID, "client", "", "`ID` of the destination's IBC client of the source")
	set.DurationVar(&o.UnbondingPeriod, "unbonding-period", 0, "the source's unbonding time, for a new client (default: read from the source)")
	set.DurationVar(&o.TrustingPeriod, "client-trusting-period", 0, "a new client's trusting period (default: two thirds of the unbonding time)")
	set.StringVar(&o.gasPrices, flags.FlagGasPrices, "", "`price` of gas on the destination, such as 0.025stake")
	set.StringVar(&o.FeeGranter, flags.FlagFeeGranter, "", "`address` of an account that has granted the fees")
	set.Uint64Var(&o.MaxGas, "max-gas", defaultMaxGas, "the most `gas` for one transaction")
	set.IntVar(&o.MaxValues, "max-values", defaultMaxValues, "deliver at most `N` values with one message")
	set.StringVar(&o.minFee, "min-fee", "", "serve only queries that pay these `coins` for each entry")
	set.DurationVar(&o.PollInterval, "poll", defaultPollInterval, "how often to look for new queries")
	set.StringVar(&o.metrics, "metrics", "", "serve Prometheus metrics at http://`HOST:PORT`/metrics")
	flags.AddKeyringFlags(set)
	return cmd
}

func (o *options) check() (err error) {
	if len(o.Nodes) == 0 || slices.Contains(o.Nodes, "") || o.from == "" {
		return errors.New("name a node of the destination with --to, and a key that is funded there with --from")
	}
	if o.GasPrices, err = sdk.ParseDecCoins(o.gasPrices); err != nil {
		return fmt.Errorf("--gas-prices takes a price such as 0.025stake: %w", err)
	}
	if o.MinFee, err = coins.Parse("--min-fee", o.minFee); err != nil {
		return err
	}
	return o.withDefaults().checkLimits()
}

func (o *options) run(cmd *cobra.Command) error {
	if err := o.check(); err != nil {
		return fmt.Errorf("%w: %w", client.ErrBadRequest, err)
	}
	var err error
	if o.Signer, err = o.signer(cmd); err != nil {
		return err
	}
	source, err := cli.ReaderConfig(cmd)
	if err != nil {
		return err
	}
	connection, err := cmdline.ReadConnection(cmd, o.Nodes)
	if err != nil {
		return err
	}
	o.Logger = source.Logger
	o.Headers, o.RootCAs, o.RequestTimeout = connection.Headers, connection.RootCAs, connection.RequestTimeout
	if o.metrics != "" {
		stop, err := o.serveMetrics(cmd.Context())
		if err != nil {
			return err
		}
		defer stop()
	}

	if o.Source, err = client.Dial(cmd.Context(), source); err != nil {
		return err
	}
	defer o.Source.Close()
	relayer, err := Dial(cmd.Context(), o.Config)
	if err != nil {
		return err
	}
	defer relayer.Close()
	fmt.Fprintln(cmd.OutOrStdout(), "ready", relayer.ClientID())
	return relayer.Run(cmd.Context())
}

func (o *options) signer(cmd *cobra.Command) (publish.Signer, error) {
	ctx := sdkclient.GetClientContextFromCmd(cmd)
	keys := ctx.Keyring
	// The SDK opens the home's keyring before it reads this flag.
	if dir, _ := cmd.Flags().GetString(flags.FlagKeyringDir); dir != "" {
		var err error
		if keys, err = sdkclient.NewKeyringFromBackend(ctx.WithKeyringDir(dir), keys.Backend()); err != nil {
			return nil, err
		}
	}
	_, name, _, err := sdkclient.GetFromFields(ctx, keys, o.from)
	if err != nil {
		return nil, fmt.Errorf("cannot use the key %q: %s; --keyring-dir names another folder of keys", o.from, err.Error())
	}
	return publish.FromKeyring(keys, name)
}

func (o *options) serveMetrics(ctx context.Context) (stop func(), _ error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.metrics)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	registry, routes := prometheus.NewRegistry(), http.NewServeMux()
	o.Metrics = registry
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			o.Logger.Error("metrics are no longer served", "error", err)
		}
	}()
	return func() { _ = server.Close() }, nil
}
