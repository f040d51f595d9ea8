package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/version"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

const publishHelp = `Publish each line of FILE, or of standard input, as one value of the stream ADDRESS/NAME.

With --many there is no NAME. Each line is {"stream": NAME, "value": TEXT}, or an array of those,
which is committed whole or not at all. "value_base64" gives a binary value, and "kind": "finish"
or "fail" ends the stream. Any other field is refused. Each stream keeps its order.

Lines are packed into transactions within the chain's limits, and sent as soon as the input goes
quiet. The command returns when all are committed, and prints a summary as JSON. No time-out,
restart or change of node drops or repeats a value.

The input is UTF-8, or UTF-16 with a byte order mark, with any line ending. A value is its line's
UTF-8 bytes, with any spaces around them. Byte order marks at the start of a line, and a line with
only Ctrl-Z, are left out. Blank lines are skipped, but count in line numbers. Another encoding, a
zero byte or a value above the chain's limit is refused by line number, and the stream stays open.

With --finish or --fail, each line waits for the next one or for the end of the input. The reason
for a failure may be any text, even with --json.

--dry-run lists up to 20 bad lines, or else simulates every transaction and prints the gas and fees.
It checks neither the balance nor the node's lowest price. After --timeout, what was sent is still
watched until it expires. A busy provider is waited for however long it takes.

With --first-sequence or --after-height a run can be repeated after it was killed: the values that
the streams already have are compared with the input, and only the rest is sent.`

const publishExample = `  APP publish prices prices.jsonl --from dev --json --first-sequence 1 --finish
  tail -f app.log | APP publish logs/app --from dev --gas-prices 0.025stake
  echo '[{"stream":"bid","value":"9.41"},{"stream":"ask","value":"9.43"}]' | APP publish --many --from dev
  APP publish --many prices.jsonl --from dev --dry-run --gas-prices 0.025stake`

// publishOptions are the flags of the publish command that the SDK does not read.
type publishOptions struct {
	many, json      bool
	finish, fail    bool
	writer          publish.WriterOptions
	parent          string
	parentSequence  uint64
	lines           lineFormat
	gas             string
	gasPrices, fees string
	config          publish.Config
}

// PublishCommand returns the "publish" command. It expects the SDK's client context,
// for the keyring and the default node.
func PublishCommand() *cobra.Command {
	var o publishOptions
	cmd := &cobra.Command{
		Use:     "publish {NAME | --many} [FILE]",
		Short:   "Publish lines from a file or a pipe, and wait for the commit",
		Long:    publishHelp,
		Example: strings.ReplaceAll(publishExample, "APP", version.AppName),
		Args: func(cmd *cobra.Command, args []string) error {
			if o.many && len(args) > 1 {
				return errors.New("--many takes no NAME, since each line names its stream")
			} else if o.many {
				return nil
			}
			return cobra.RangeArgs(1, 2)(cmd, args)
		},
		RunE: o.run,
	}
	set := cmd.Flags()
	set.BoolVar(&o.many, "many", false, "each line is JSON that names its stream, or an atomic array of those")
	set.BoolVar(&o.json, "json", false, "refuse a value that is not JSON")
	// The SDK would read a plain bool of this name, and put an empty keyring in place of the real one.
	set.BoolFunc(flags.FlagDryRun, "check the whole input and print its cost, but send nothing", func(text string) (err error) {
		o.writer.DryRun, err = strconv.ParseBool(text)
		return err
	})
	set.BoolVar(&o.finish, "finish", false, "end the stream with the last line")
	set.BoolVar(&o.fail, "fail", false, "end the stream with the last line as an error")
	set.Uint64Var(&o.writer.FirstSequence, "first-sequence", 0, "each stream's first value belongs at sequence `N`; skip the values that are there already (default: append)")
	set.Int64Var(&o.writer.AfterHeight, "after-height", 0, "like --first-sequence, for a run that began after block `H`")
	set.StringVar(&o.parent, "fork", "", "create the stream as a fork of the stream with this `ID`")
	set.Uint64Var(&o.parentSequence, "parent-sequence", 0, "with --fork, branch after the parent's entry `N` (default: the newest)")
	set.BoolVar(&o.lines.keepBlank, "keep-blank", false, "publish blank lines too")
	set.BoolVar(&o.lines.hex, "hex", false, "each line is a value in hexadecimal")
	set.BoolVar(&o.lines.base64, "base64", false, "each line is a value in base64")
	set.DurationVar(&o.config.Timeout, "timeout", publish.DefaultTimeout, "give up if one transaction takes this long, retries included")

	set.String(flags.FlagFrom, "", "name or address of the `key` that signs")
	set.StringVar(&o.config.Owner, flagOwner, "", ownerUsage)
	set.StringArray(flags.FlagNode, nil, "RPC `URL` of a node; repeat it for failover (default: that of client.toml, or "+defaultNode+")")
	cmdline.AddConnectionFlags(cmd, flags.FlagNode)
	set.String(flags.FlagChainID, "", "refuse a node of any other chain than this `ID`")
	set.StringVar(&o.gasPrices, flags.FlagGasPrices, "", "`price` of gas, such as 0.025stake")
	set.StringVar(&o.fees, flags.FlagFees, "", "fixed `fee` of each transaction, such as 5000stake")
	set.Float64Var(&o.config.GasAdjustment, flags.FlagGasAdjustment, publish.DefaultGasAdjustment, "`factor` on the simulated gas")
	set.StringVar(&o.config.FeeGranter, flags.FlagFeeGranter, "", "`address` of an account that has granted the fees")
	set.StringVar(&o.config.Memo, flags.FlagNote, "", "`text` for each transaction's memo")
	flags.AddKeyringFlags(set)
	// Scripts pass these to every command that sends transactions.
	set.BoolP(flags.FlagSkipConfirmation, "y", false, "no effect: the command never asks")
	set.StringVar(&o.gas, flags.FlagGas, flags.GasFlagAuto, "only auto: gas is always estimated")
	set.StringP(flags.FlagOutput, "o", flags.OutputFormatJSON, "no effect: the output is always JSON")

	cmd.MarkFlagsMutuallyExclusive("finish", "fail")
	cmd.MarkFlagsMutuallyExclusive("hex", "base64")
	cmd.MarkFlagsMutuallyExclusive("fork", "first-sequence", "after-height")
	for _, single := range []string{"finish", "fail", "fork", "hex", "base64", "keep-blank"} {
		cmd.MarkFlagsMutuallyExclusive("many", single)
	}
	cmd.MarkFlagsMutuallyExclusive(flags.FlagGasPrices, flags.FlagFees)
	return cmd
}

func (o *publishOptions) run(cmd *cobra.Command, args []string) error {
	var name string
	if !o.many {
		name, args = args[0], args[1:]
	}
	if err := o.check(name); err != nil {
		return usagef("%w", err)
	}
	input := cmd.InOrStdin()
	if len(args) == 1 && args[0] != "-" {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	}
	publisher, err := o.dial(cmd)
	if err != nil {
		return err
	}
	defer publisher.Close()
	return (&publishRun{publishOptions: o, cmd: cmd, publisher: publisher, name: name}).copy(input)
}

func (o *publishOptions) check(name string) (err error) {
	if err := types.ValidateID("ADDRESS/" + name); err != nil && !o.many {
		return fmt.Errorf("NAME: %w", err)
	}
	if o.parent != "" {
		if err := types.ValidateID(o.parent); err != nil {
			return fmt.Errorf("--fork: %w", err)
		}
	} else if o.parentSequence != 0 {
		return errors.New("--parent-sequence needs --fork")
	}
	if o.writer.AfterHeight < 0 {
		return errors.New("--after-height must not be negative")
	}
	if o.gas != flags.GasFlagAuto {
		return errors.New("--gas: transactions differ in size, so each is estimated; use --gas-adjustment for a margin")
	}
	if o.config.GasPrices, err = sdk.ParseDecCoins(o.gasPrices); err != nil {
		return fmt.Errorf("--gas-prices: %w", err)
	}
	if o.config.Fees, err = sdk.ParseCoinsNormalized(o.fees); err != nil {
		return fmt.Errorf("--fees: %w", err)
	}
	if o.config.Timeout <= 0 || !(o.config.GasAdjustment >= 1) {
		return errors.New("--timeout must be positive, and --gas-adjustment at least 1")
	}
	return nil
}

func (o *publishOptions) dial(cmd *cobra.Command) (*publish.Publisher, error) {
	clientCtx, err := sdkclient.ReadPersistentCommandFlags(sdkclient.GetClientContextFromCmd(cmd), cmd.Flags())
	if err != nil {
		return nil, err
	}
	from, _ := cmd.Flags().GetString(flags.FlagFrom)
	if from == "" {
		from = clientCtx.From
	}
	if from == "" {
		return nil, usagef("give the key that signs with --from")
	}
	_, name, _, err := sdkclient.GetFromFields(clientCtx, clientCtx.Keyring, from)
	if err != nil {
		// Printed by itself, the SDK's error would add a source position.
		return nil, fmt.Errorf(`cannot use the key %q: %s; "keys list" shows the keys`, from, err.Error())
	}
	config := o.config
	if config.Signer, err = publish.FromKeyring(clientCtx.Keyring, name); err != nil {
		return nil, err
	}
	nodes, _ := cmd.Flags().GetStringArray(flags.FlagNode)
	if len(nodes) == 0 {
		nodes = []string{cmp.Or(clientCtx.NodeURI, defaultNode)}
	}
	connection, err := cmdline.ReadConnection(cmd, nodes)
	if err != nil {
		return nil, err
	}
	config.Nodes, config.ChainID = nodes, clientCtx.ChainID
	config.Headers, config.RootCAs, config.RequestTimeout = connection.Headers, connection.RootCAs, connection.RequestTimeout
	report := rate.Sometimes{Interval: 5 * time.Second}
	config.OnRetry = func(err error) {
		report.Do(func() { fmt.Fprintf(cmd.ErrOrStderr(), "retrying: %q\n", err) })
	}
	return publish.Dial(cmd.Context(), config)
}
