package cli

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"
	"github.com/cosmos/cosmos-sdk/client/tx"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/version"
	"github.com/cosmos/cosmos-sdk/x/authz"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

const txHelp = `

NAME is the stream's name within the owner's namespace: its ID is ADDRESS/NAME. A value is the
bytes of its argument, unless --hex, --base64 or --file says how to read all of them. Put -- before
values that start with a dash.

Like every tx command, this returns when the node has accepted the transaction, before it runs.
See the outcome with "query wait-tx HASH". Values of more than a few kilobytes need --gas auto.`

// TxCommand returns the "vstream" command to add under a chain's "tx" command, before autocli
// runs. Unlike autocli's commands for the same messages, these take values as they are typed.
func TxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     types.ModuleName,
		Short:   "Publish to streams",
		Example: txExample("update-state price/atom 9.41"),
		RunE:    sdkclient.ValidateCmd,
	}
	for _, spec := range []txSpec{
		{
			use:     "update-state NAME VALUE...",
			short:   "Append values to a stream, creating it if need be",
			example: txExample("update-state price/atom 9.41 9.43", "update-state images --file logo.png --gas auto --first-sequence 1"),
			args:    cobra.MinimumNArgs(2),
			message: func(r txRequest) sdk.Msg {
				return &types.MsgUpdateState{Owner: r.owner, Name: r.name, Values: r.values, FirstSequence: r.sequence}
			},
		},
		{
			use:     "finish NAME VALUE",
			short:   "End a stream for good with a last value",
			example: txExample(`finish auction/7 '{"winner":"bid/3"}'`),
			args:    cobra.ExactArgs(2),
			message: func(r txRequest) sdk.Msg {
				return &types.MsgFinish{Owner: r.owner, Name: r.name, Value: r.values[0], FirstSequence: r.sequence}
			},
		},
		{
			use:     "fail NAME REASON",
			short:   "End a stream for good with an error",
			example: txExample("fail auction/7 'no bids'"),
			args:    cobra.ExactArgs(2),
			message: func(r txRequest) sdk.Msg {
				return &types.MsgFail{Owner: r.owner, Name: r.name, Reason: r.values[0], FirstSequence: r.sequence}
			},
		},
		{
			use:       "fork NAME PARENT VALUE...",
			short:     "Start a stream that continues the history of the stream with ID PARENT",
			example:   txExample("fork my-ticks ticker/blocks 'my first value' --gas auto"),
			args:      cobra.MinimumNArgs(3),
			hasParent: true,
			message: func(r txRequest) sdk.Msg {
				return &types.MsgFork{Owner: r.owner, Name: r.name, Parent: r.parent, ParentSequence: r.sequence, Values: r.values}
			},
		},
	} {
		cmd.AddCommand(spec.command())
	}
	cmd.AddCommand(grantCommand(), revokeCommand())
	AddProviderFlags(cmd)
	return cmd
}

func txExample(lines ...string) string {
	for i, line := range lines {
		lines[i] = fmt.Sprintf("  %s tx %s %s --from dev", version.AppName, types.ModuleName, line)
	}
	return strings.Join(lines, "\n")
}

// txSpec describes a command that sends one message.
type txSpec struct {
	use, short, example string
	args                cobra.PositionalArgs
	hasParent           bool
	message             func(txRequest) sdk.Msg
}

// txRequest is what a command line asks to publish.
type txRequest struct {
	owner, name, parent string
	sequence            uint64 // The parent's for a fork, else the first value's.
	values              [][]byte
}

func (s txSpec) command() *cobra.Command {
	var (
		request txRequest
		format  valueFormat
	)
	cmd := &cobra.Command{
		Use: s.use, Short: s.short, Long: s.short + "." + txHelp, Example: s.example, Args: s.args,
		RunE: func(cmd *cobra.Command, args []string) error {
			clientCtx, signer, err := txSigner(cmd)
			if err != nil {
				return err
			}
			if request.owner, err = canonicalAddress(clientCtx, cmp.Or(request.owner, signer)); err != nil {
				return usagef("--%s: %w", flagOwner, err)
			}
			request.name, args = args[0], args[1:]
			if err := types.ValidateID(request.owner + "/" + request.name); err != nil {
				return usagef("NAME: %w", err)
			}
			if s.hasParent {
				request.parent, args = args[0], args[1:]
				if err := types.ValidateID(request.parent); err != nil {
					return usagef("PARENT: %w", err)
				}
			}
			if request.values, err = format.readAll(args, cmd.InOrStdin()); err != nil {
				return err
			}
			msg := s.message(request)
			if request.owner != signer {
				msg = new(authz.NewMsgExec(clientCtx.FromAddress, []sdk.Msg{msg}))
			}
			return tx.GenerateOrBroadcastTxCLI(clientCtx, cmd.Flags(), msg)
		},
	}
	flags.AddTxFlagsToCmd(cmd)
	set := cmd.Flags()
	set.StringVar(&request.owner, flagOwner, "", ownerUsage)
	set.BoolVar(&format.hex, "hex", false, "value arguments are hexadecimal")
	set.BoolVar(&format.base64, "base64", false, "value arguments are base64")
	set.BoolVar(&format.file, "file", false, "value arguments name files to publish byte for byte; - is standard input, and needs --yes")
	cmd.MarkFlagsMutuallyExclusive("hex", "base64", "file")
	if s.hasParent {
		set.Uint64Var(&request.sequence, "parent-sequence", 0,
			"branch after the parent's entry `N`, which is in its current cell or just before it (default: the newest)")
	} else {
		set.Uint64Var(&request.sequence, "first-sequence", 0,
			"publish only if the first value gets sequence `N`, which makes a retry safe; 1 demands a new stream")
	}
	return cmd
}

// valueFormat says how value arguments are read. With nothing set, each is its own bytes.
type valueFormat struct{ hex, base64, file bool }

func (f valueFormat) readAll(args []string, stdin io.Reader) ([][]byte, error) {
	values := make([][]byte, len(args))
	for i, arg := range args {
		if f.file && arg == "-" && slices.Contains(args[:i], arg) {
			return nil, usagef("standard input can give only one value")
		}
		value, err := f.read(arg, stdin)
		if err == nil && len(value) > types.MaxValueBytes {
			err = types.ErrValueTooLarge.Wrapf("the limit is %d bytes", types.MaxValueBytes)
		}
		if err != nil {
			return nil, fmt.Errorf("value %d: %w", i+1, err)
		}
		values[i] = value
	}
	return values, nil
}

func (f valueFormat) read(arg string, stdin io.Reader) (value []byte, err error) {
	switch {
	case f.hex:
		value, err = hex.DecodeString(strings.TrimPrefix(arg, "0x"))
	case f.base64:
		value, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(arg, "="))
	case f.file:
		return readValueFile(arg, stdin)
	default:
		value = []byte(arg)
	}
	if err != nil {
		return nil, usagef("%w", err)
	}
	return value, nil
}

// readValueFile reads no more than it takes to see that a file is too large.
func readValueFile(path string, source io.Reader) ([]byte, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	return io.ReadAll(io.LimitReader(source, types.MaxValueBytes+1))
}
