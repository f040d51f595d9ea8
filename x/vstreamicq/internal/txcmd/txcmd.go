// Package txcmd holds the commands below "tx vstreamicq". They are written by hand
// because autocli would ask for a request as JSON.
package txcmd

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	clienttypes "github.com/cosmos/ibc-go/v10/modules/core/02-client/types"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"
	"github.com/cosmos/cosmos-sdk/client/tx"
	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstreamicq/internal/coins"
	"github.com/vstream-zone/vstream/x/vstreamicq/types"
)

// New returns the module's tx command.
func New() *cobra.Command {
	root := &cobra.Command{Use: types.ModuleName, Short: "Follow streams of other chains", RunE: client.ValidateCmd}
	root.AddCommand(nextCommand(), followCommand(), cancelCommand(), fundCommand(), retryCommand())
	return root
}

// sending completes a command that signs and sends the one message that build returns.
func sending(cmd *cobra.Command, build func(signer string, args []string) (sdk.Msg, error)) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, err := client.GetClientTxContext(cmd)
		if err != nil {
			return err
		}
		if ctx.FromAddress.Empty() {
			return errors.New("name the signing key with --from")
		}
		msg, err := build(ctx.FromAddress.String(), args)
		if err != nil {
			return err
		}
		return tx.GenerateOrBroadcastTxCLI(ctx, cmd.Flags(), msg)
	}
	flags.AddTxFlagsToCmd(cmd)
	return cmd
}

const flagDiffersFrom = "differs-from"

// requestFlags holds the flags that next and follow share.
type requestFlags struct {
	set                                            *pflag.FlagSet
	request                                        types.Request
	afterHeight, differsFrom, expires, fee, budget string
	idle, maxAge                                   time.Duration
}

func addRequestFlags(set *pflag.FlagSet) *requestFlags {
	f := &requestFlags{set: set}
	set.StringVar(&f.afterHeight, "after-height", "", "accept only the source's state after a later block than this `REVISION-HEIGHT`")
	set.StringVar(&f.differsFrom, flagDiffersFrom, "", "accept as the first answer only another value than this `text`")
	set.Uint64Var(&f.request.After.Sequence, "after", 0, "deliver only entries after this `sequence`")
	set.Int64Var(&f.request.TimeoutHeight, "expires-height", 0, "time out at this `height` of this chain")
	set.StringVar(&f.expires, "expires-at", "", "time out at this `time`, such as 2030-01-02T15:04:05Z")
	set.DurationVar(&f.idle, "wait", 0, "time out after this long without a delivery")
	set.DurationVar(&f.maxAge, "max-age", 0, "refuse proofs whose header is older than this")
	set.StringVar(&f.fee, "relay-fee", "", "`coins` that the relayer earns for each entry")
	set.StringVar(&f.budget, "budget", "", "`coins` to set aside for relay fees (default: one fee)")
	return f
}

func (f *requestFlags) message(owner string, mode types.Mode, args []string) (_ sdk.Msg, err error) {
	msg := &types.MsgRegister{Owner: owner, Request: f.request}
	request := &msg.Request
	request.ClientID, request.Stream, request.Mode = args[0], args[1], mode
	if f.set.Changed(flagDiffersFrom) {
		hash := sha256.Sum256([]byte(f.differsFrom))
		request.DiffersFrom = hash[:]
	}
	if f.expires != "" {
		expires, err := time.Parse(time.RFC3339, f.expires)
		if err != nil {
			return nil, fmt.Errorf("--expires-at takes a time such as 2030-01-02T15:04:05Z, not %q", f.expires)
		}
		request.TimeoutTime = new(expires.UTC())
	}
	if f.afterHeight != "" {
		if request.AfterHeight, err = parseHeight(f.afterHeight); err != nil {
			return nil, err
		}
	}
	if request.IdleTimeoutSeconds, err = wholeSeconds("--wait", f.idle); err != nil {
		return nil, err
	}
	if request.MaxAgeSeconds, err = wholeSeconds("--max-age", f.maxAge); err != nil {
		return nil, err
	}
	if request.Fee, err = coins.Parse("--relay-fee", f.fee); err != nil {
		return nil, err
	}
	if msg.Budget, err = coins.Parse("--budget", f.budget); err != nil {
		return nil, err
	}
	if f.budget == "" {
		msg.Budget = request.Fee
	}
	switch {
	case mode == types.ModeOnce && request.TimeoutHeight == 0 && f.expires == "" && f.idle == 0:
		return nil, errors.New("say when the query times out, with --wait, --expires-at or --expires-height")
	case mode == types.ModeEvery && (request.DiffersFrom != nil || f.maxAge != 0):
		return nil, errors.New("--differs-from and --max-age skip values, so add --newest")
	case mode == types.ModeEvery && request.After.Sequence != 0 && len(request.After.Digest) == 0:
		return nil, errors.New(`--after needs --after-digest: the digest that "follow" or "history" prints for that entry on the source`)
	case request.Fee.IsZero() && !msg.Budget.IsZero():
		return nil, errors.New("--budget needs --relay-fee, which says what a relayer earns for each entry")
	}
	return msg, request.Validate()
}

// parseHeight demands the revision. Taking 0 for it would let every height of a chain
// such as hub-4 pass as later.
func parseHeight(text string) (types.Height, error) {
	height, err := clienttypes.ParseHeight(text)
	if err != nil {
		return types.Height{}, fmt.Errorf("--after-height takes REVISION-HEIGHT, not %q: 4-120 is block 120 of hub-4, "+
			"and the revision is 0 where the chain ID ends in no number", text)
	}
	return types.Height{Revision: height.RevisionNumber, Block: height.RevisionHeight}, nil
}

func wholeSeconds(flag string, d time.Duration) (uint32, error) {
	count := uint32(d / time.Second)
	if time.Duration(count)*time.Second != d {
		return 0, fmt.Errorf("%s takes whole seconds, from 0 to 136 years, not %s", flag, d)
	}
	return count, nil
}

func nextCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "next CLIENT STREAM",
		Short:   "Ask for one value of a stream on another chain",
		Example: "  tx vstreamicq next 07-tendermint-0 oracle/price --differs-from 9.41 --after-height 1-120 --wait 10m --from dev",
		Args:    cobra.ExactArgs(2),
	}
	f := addRequestFlags(cmd.Flags())
	return sending(cmd, func(owner string, args []string) (sdk.Msg, error) { return f.message(owner, types.ModeOnce, args) })
}

func followCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "follow CLIENT STREAM",
		Short:   "Follow a stream on another chain: every value, or only the newest",
		Example: "  tx vstreamicq follow 07-tendermint-0 oracle/price --newest --relay-fee 100stake --budget 50000stake --from dev",
		Args:    cobra.ExactArgs(2),
	}
	f := addRequestFlags(cmd.Flags())
	newest := cmd.Flags().Bool("newest", false, "deliver only the newest value, and allow skipping")
	digest := cmd.Flags().String("after-digest", "", "the `digest` at --after, in hex or base64; a follow of every value needs it")
	return sending(cmd, func(owner string, args []string) (_ sdk.Msg, err error) {
		if f.request.After.Digest, err = parseDigest(*digest); err != nil {
			return nil, err
		}
		if *newest {
			return f.message(owner, types.ModeNewest, args)
		}
		return f.message(owner, types.ModeEvery, args)
	})
}

// parseDigest takes the hex of the readers, and the base64 of the SDK's queries. Their lengths differ.
func parseDigest(text string) (digest []byte, err error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	if len(text) == hex.EncodedLen(sha256.Size) {
		digest, err = hex.DecodeString(text)
	} else {
		digest, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	}
	if err != nil || len(digest) != sha256.Size {
		return nil, fmt.Errorf("--after-digest takes %d bytes in hex or base64, not %.80q", sha256.Size, text)
	}
	return digest, nil
}

func parseID(text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not the number of a query", text)
	}
	return id, nil
}

func cancelCommand() *cobra.Command {
	return sending(&cobra.Command{
		Use:     "cancel QUERY",
		Short:   "Close your query, and get back its deposit and budget",
		Example: "  tx vstreamicq cancel 1 --from dev",
		Args:    cobra.ExactArgs(1),
	}, func(owner string, args []string) (sdk.Msg, error) {
		id, err := parseID(args[0])
		return &types.MsgCancel{Owner: owner, QueryID: id}, err
	})
}

func fundCommand() *cobra.Command {
	return sending(&cobra.Command{
		Use:     "fund QUERY COINS",
		Short:   "Add to your query's budget for relay fees",
		Example: "  tx vstreamicq fund 1 50000stake --from dev",
		Args:    cobra.ExactArgs(2),
	}, func(owner string, args []string) (sdk.Msg, error) {
		id, idErr := parseID(args[0])
		amount, err := coins.Parse("fund", args[1])
		return &types.MsgFund{Owner: owner, QueryID: id, Amount: amount}, errors.Join(idErr, err)
	})
}

func retryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retry QUERY",
		Short:   "Open a stalled query again, at the callback that failed",
		Example: "  tx vstreamicq retry 1 --callback-gas 500000 --from dev",
		Args:    cobra.ExactArgs(1),
	}
	gas := cmd.Flags().Uint64("callback-gas", 0, "raise the `gas` limit of each callback")
	return sending(cmd, func(sender string, args []string) (sdk.Msg, error) {
		id, err := parseID(args[0])
		return &types.MsgRetry{Sender: sender, QueryID: id, CallbackGasLimit: *gas}, err
	})
}
