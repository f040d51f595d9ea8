package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	flagServer         = "server"
	flagWitness        = "witness"
	flagNoVerify       = "no-verify"
	flagTrustingPeriod = "trusting-period"
	flagTimeout        = "timeout"
	flagLimit          = "limit"

	defaultNode = "tcp://localhost:26657"
)

var errNoHome = errors.New("there is no home folder; give the root command a --home flag")

// AddReaderFlags adds the flags that [ReaderConfig] reads.
func AddReaderFlags(cmd *cobra.Command) {
	addSourceFlags(cmd)
	set := cmd.Flags()
	set.StringArray(flagWitness, nil, "RPC `URL` of a node that must confirm new headers; with several, any one")
	cmdline.AddConnectionFlags(cmd, flagWitness)
	set.Bool(flagNoVerify, false, "believe the sources: check no headers and no proofs")
	addTrustingPeriodFlag(cmd)
	set.Duration(flagTimeout, 0, "how long to retry, or to wait for the next header (default 20s)")
}

func addTrustingPeriodFlag(cmd *cobra.Command) {
	cmd.Flags().Duration(flagTrustingPeriod, 0, "how long a header vouches for later ones (default 336h, or two thirds of a shorter unbonding time)")
}

func addSourceFlags(cmd *cobra.Command) {
	cmd.Flags().StringArray(flags.FlagNode, nil, "RPC `URL` of a node; repeat it for failover. Replaces the configured nodes and servers")
	cmd.Flags().StringArray(flagServer, nil, "HTTP `URL` of a stream server; repeat it for failover. Replaces the configured nodes and servers")
	cmdline.AddConnectionFlags(cmd, flags.FlagNode, flagServer)
}

// ReaderConfig returns the client configuration of a command that has the flags of
// [AddReaderFlags]: those, over the environment and the files in its home.
// It logs to standard error.
func ReaderConfig(cmd *cobra.Command) (client.Config, error) {
	config, err := sourceConfig(cmd)
	if err != nil {
		return config, err
	}
	set := cmd.Flags()
	period, _ := set.GetDuration(flagTrustingPeriod)
	config.TrustingPeriod = cmp.Or(period, config.TrustingPeriod)
	config.Timeout, _ = set.GetDuration(flagTimeout)
	if config.NoVerify, _ = set.GetBool(flagNoVerify); config.NoVerify {
		config.MaxAge = 0
		return config, nil
	}

	if _, err = loadTrust(cmdline.Home(cmd), &config); err == nil && config.Trust.Height == 0 {
		err = noTrustRoot(cmd)
	}
	return config, err
}

// sourceConfig is the part of ReaderConfig that says where to read, and how.
func sourceConfig(cmd *cobra.Command) (client.Config, error) {
	home := cmdline.Home(cmd)
	if home == "" {
		return client.Config{}, errNoHome
	}
	settings, err := cmdline.ReadSettings(home)
	if err != nil {
		return client.Config{}, err
	}
	set := cmd.Flags()
	if set.Changed(flags.FlagNode) || set.Changed(flagServer) {
		settings.Nodes, _ = set.GetStringArray(flags.FlagNode)
		settings.Servers, _ = set.GetStringArray(flagServer)
	} else if len(settings.Nodes)+len(settings.Servers) == 0 {
		settings.Nodes = []string{cmp.Or(sdkclient.GetClientContextFromCmd(cmd).NodeURI, defaultNode)}
	}
	if set.Changed(flagWitness) {
		settings.Witnesses, _ = set.GetStringArray(flagWitness)
	}
	connection, err := cmdline.ReadConnection(cmd, settings.Nodes, settings.Servers, settings.Witnesses)
	if err != nil {
		return client.Config{}, err
	}
	config := readerConfig(home, settings, connection)
	config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey {
				return slog.String(slog.TimeKey, attr.Value.Time().Format(time.TimeOnly))
			}
			return attr
		},
	}))
	return config, nil
}

func noTrustRoot(cmd *cobra.Command) error {
	return fmt.Errorf("the home %s has no trust root to verify from: set one with \"%s trust set --height H --hash HASH\", "+
		"or give --home the folder of a dev chain", cmdline.Home(cmd), cmd.Root().Name())
}

// dial checks the arguments that name streams, and then connects.
func dial(cmd *cobra.Command, ids []string, adjust ...func(*client.Config)) (*client.Client, error) {
	for _, id := range ids {
		if err := types.ValidateID(id); err != nil {
			return nil, usagef("%w", err)
		}
	}
	config, err := ReaderConfig(cmd)
	if err != nil {
		return nil, err
	}
	for _, change := range adjust {
		change(&config)
	}
	return client.Dial(cmd.Context(), config)
}
