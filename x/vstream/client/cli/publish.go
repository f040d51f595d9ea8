package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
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

Lines are packed into transactions within the chain's limits, and sent as soon as the input goes
quiet. The command returns when all are committed, and prints the last sequence as JSON. No
time-out or restart of the node drops or repeats a value.

The input is UTF-8, or UTF-16 with a byte order mark, with any line ending. Blank lines are skipped.

With --first-sequence a run can be repeated after it was killed: the values that the stream already
has are compared with the input, and only the rest is sent.`

const publishExample = `  APP publish prices prices.jsonl --from dev --first-sequence 1 --finish
  tail -f app.log | APP publish logs/app --from dev --gas-prices 0.025stake`

// publishOptions are the flags of the publish command that the SDK does not read.
type publishOptions struct {
	finish, fail    bool
	firstSequence   uint64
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
		Use:     "publish NAME [FILE]",
		Short:   "Publish lines from a file or a pipe, and wait for the commit",
		Long:    publishHelp,
		Example: strings.ReplaceAll(publishExample, "APP", version.AppName),
		Args:    cobra.RangeArgs(1, 2),
		RunE:    o.run,
	}
	set := cmd.Flags()
	set.BoolVar(&o.finish, "finish", false, "end the stream with the last line")
	set.BoolVar(&o.fail, "fail", false, "end the stream with the last line as an error")
	set.Uint64Var(&o.firstSequence, "first-sequence", 0, "the first value belongs at sequence `N`; skip the values that are there already (default: append)")
	set.StringVar(&o.parent, "fork", "", "create the stream as a fork of the stream with this `ID`")
	set.Uint64Var(&o.parentSequence, "parent-sequence", 0, "with --fork, branch after the parent's entry `N` (default: the newest)")
	set.BoolVar(&o.lines.keepBlank, "keep-blank", false, "publish blank lines too")
	set.BoolVar(&o.lines.hex, "hex", false, "each line is a value in hexadecimal")
	set.BoolVar(&o.lines.base64, "base64", false, "each line is a value in base64")
	set.DurationVar(&o.config.Timeout, "timeout", publish.DefaultTimeout, "give up if one transaction takes this long, retries included")

	set.String(flags.FlagFrom, "", "name or address of the `key` that signs")
	set.StringVar(&o.config.Owner, flagOwner, "", ownerUsage)
	set.String(flags.FlagNode, defaultNode, "`URL` of a node's CometBFT RPC")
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
	cmd.MarkFlagsMutuallyExclusive("fork", "first-sequence")
	cmd.MarkFlagsMutuallyExclusive(flags.FlagGasPrices, flags.FlagFees)
	return cmd
}

func (o *publishOptions) run(cmd *cobra.Command, args []string) error {
	if err := o.check(args[0]); err != nil {
		return usagef("%w", err)
	}
	input := cmd.InOrStdin()
	if len(args) == 2 && args[1] != "-" {
		file, err := os.Open(args[1])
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

	ctx := cmd.Context()
	params, err := publisher.Params(ctx)
	if err != nil {
		return err
	}
	o.lines.maxValueBytes = int(params.MaxValueBytes)
	run := &publishRun{publishOptions: o}
	if o.firstSequence > 0 {
		run.stream, err = publisher.Resume(ctx, args[0], o.firstSequence)
	} else {
		run.stream, err = publisher.Open(ctx, args[0])
	}
	if err != nil {
		return err
	}
	if err := run.copy(ctx, input); err != nil {
		return run.explain(err)
	}
	return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
		Stream   string `json:"stream"`
		Sequence uint64 `json:"sequence"`
		Values   uint64 `json:"values"`
	}{run.stream.ID(), run.stream.Sequence(), run.values})
}

func (o *publishOptions) check(name string) (err error) {
	if err := types.ValidateID("ADDRESS/" + name); err != nil {
		return fmt.Errorf("NAME: %w", err)
	}
	if o.parent != "" {
		if err := types.ValidateID(o.parent); err != nil {
			return fmt.Errorf("--fork: %w", err)
		}
	} else if o.parentSequence != 0 {
		return errors.New("--parent-sequence needs --fork")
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
	nodes := []string{cmdline.Node(cmd)}
	connection, err := cmdline.ReadConnection(cmd, nodes)
	if err != nil {
		return nil, err
	}
	config.Node, config.ChainID = nodes[0], clientCtx.ChainID
	config.Headers, config.RootCAs, config.RequestTimeout = connection.Headers, connection.RootCAs, connection.RequestTimeout
	report := rate.Sometimes{Interval: 5 * time.Second}
	config.OnRetry = func(err error) {
		report.Do(func() { fmt.Fprintf(cmd.ErrOrStderr(), "retrying: %q\n", err) })
	}
	return publish.Dial(cmd.Context(), config)
}

// publishRun copies lines to a stream, and keeps track of how far it has got.
type publishRun struct {
	*publishOptions
	stream   *publish.Stream
	values   uint64 // committed
	lastLine int    // of the last of them
}

func (r *publishRun) copy(ctx context.Context, input io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := readLines(ctx, input, r.lines)
	terminal := r.finish || r.fail
	var held []line // with a terminal flag, a line waits until it is known whether it is the last
	for {
		lines, inputErr := queue.take(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		lines, held = append(held, lines...), nil
		if last := len(lines) - 1; terminal && last >= 0 && (inputErr == nil || errors.Is(inputErr, io.EOF)) {
			lines, held = lines[:last], []line{lines[last]}
		}
		if err := r.update(ctx, lines); err != nil {
			return err
		}
		if errors.Is(inputErr, io.EOF) {
			return r.end(ctx, held)
		}
		if inputErr != nil {
			return inputErr
		}
	}
}

func (r *publishRun) update(ctx context.Context, lines []line) error {
	if len(lines) > 0 && r.parent != "" && r.values == 0 {
		if _, err := r.stream.Fork(ctx, r.parent, r.parentSequence, lines[0].value); err != nil {
			return err
		}
		r.advance(lines[:1])
		lines = lines[1:]
	}
	values := make([][]byte, len(lines))
	for i, l := range lines {
		values[i] = l.value
	}
	before := r.stream.Sequence()
	reached, err := r.stream.UpdateState(ctx, values...)
	r.advance(lines[:reached-before])
	return err
}

func (r *publishRun) end(ctx context.Context, last []line) (err error) {
	switch {
	case r.parent != "" && r.values == 0:
		return errors.New("a fork needs at least one value that does not end the stream")
	case !r.finish && !r.fail:
		return nil
	case len(last) == 0:
		return errors.New("the input has no line to end the stream with")
	case r.finish:
		_, err = r.stream.Finish(ctx, last[0].value)
	default:
		_, err = r.stream.Fail(ctx, last[0].value)
	}
	if err == nil {
		r.advance(last)
	}
	return err
}

func (r *publishRun) advance(committed []line) {
	if len(committed) > 0 {
		r.values += uint64(len(committed))
		r.lastLine = committed[len(committed)-1].number
	}
}

// explain adds to an error how far the run got, and how to go on.
func (r *publishRun) explain(err error) error {
	if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted: %w", err)
	}
	unknown, sequence := errors.Is(err, publish.ErrUnknownOutcome), r.stream.Sequence()
	progress := fmt.Sprintf("Published through line %d, which is sequence %d of %s.", r.lastLine, sequence, r.stream.ID())
	switch {
	case r.values == 0 && !unknown:
		return fmt.Errorf("%w\nNothing was published", err)
	case r.values == 0 && r.parent != "":
		return fmt.Errorf("%w\nLook whether %s exists before you try again", err, r.stream.ID())
	case r.values == 0:
		progress = "No line is known to be published."
	}
	if errors.Is(err, publish.ErrConflict) {
		return fmt.Errorf("%w\n%s Stop the other publisher before you go on", err, progress)
	}
	advice := fmt.Sprintf("--first-sequence %d", sequence-r.values+1)
	if r.parent != "" {
		advice += " in place of --fork"
	}
	return fmt.Errorf("%w\n%s To go on without repeats, give the same input again with %s", err, progress, advice)
}
