package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/flags"
	"github.com/cosmos/cosmos-sdk/client/tx"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/x/authz"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

const (
	flagOwner  = "owner"
	ownerUsage = "publish to the streams of this `address`, which has granted that to the key (default: the key's own)"

	operationNames = "update-state, finish, fail or fork"
)

var operationsByName = map[string]types.Operation{
	"update-state": types.OperationUpdateState,
	"finish":       types.OperationFinish,
	"fail":         types.OperationFail,
	"fork":         types.OperationFork,
}

func grantCommand() *cobra.Command {
	var (
		prefixes   []string
		expiration string
	)
	cmd := delegationCommand(func(granter, grantee string, operation types.Operation) (sdk.Msg, error) {
		msg := &authz.MsgGrant{Granter: granter, Grantee: grantee}
		if expiration != "" {
			at, err := parseExpiration(expiration)
			if err != nil {
				return nil, err
			}
			msg.Grant.Expiration = &at
		}
		authorization := &types.PublishAuthorization{Operation: operation, NamePrefixes: prefixes}
		if err := authorization.ValidateBasic(); err != nil {
			return nil, usagef("--prefix: %s", err.Error())
		}
		if i := slices.IndexFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(prefix, granter) }); i >= 0 {
			return nil, usagef("--prefix %s: a prefix starts a name, so leave out the address and its slash", prefixes[i])
		}
		return msg, msg.SetAuthorization(authorization)
	})
	cmd.Use, cmd.Short = "grant GRANTEE OPERATION... --prefix TEXT", "Let another account publish to some of your streams"
	cmd.Long = cmd.Short + `.

An OPERATION is ` + operationNames + `. Each gets an x/authz grant of its own, which
replaces any earlier one for that operation and leaves the others as they are. The grantee then
publishes with --owner, and pays the fees. "query authz grants" lists the grants.`
	cmd.Example = txExample("grant $HOT update-state --prefix price/", "grant $HOT update-state finish --prefix a/ --prefix b/ --expiration 720h")
	cmd.Flags().StringArrayVar(&prefixes, "prefix", nil, "allow names that start with this `text`; it may repeat, and '' allows all")
	cmd.Flags().StringVar(&expiration, "expiration", "", "`when` the grants end: a duration such as 720h, or a time such as 2030-01-31T00:00:00Z (default: never)")
	_ = cmd.MarkFlagRequired("prefix") // it exists
	return cmd
}

func parseExpiration(text string) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	if span, notSpan := time.ParseDuration(text); notSpan == nil {
		at, err = time.Now().Add(span).Round(time.Second), nil
	}
	if err != nil || !at.After(time.Now()) {
		return at, usagef("--expiration is %q; give a duration such as 720h, or a future time such as 2030-01-31T00:00:00Z", text)
	}
	return at.UTC(), nil
}

func revokeCommand() *cobra.Command {
	cmd := delegationCommand(func(granter, grantee string, operation types.Operation) (sdk.Msg, error) {
		return &authz.MsgRevoke{Granter: granter, Grantee: grantee, MsgTypeUrl: operation.MsgTypeURL()}, nil
	})
	cmd.Use, cmd.Short = "revoke GRANTEE OPERATION...", "Take back what grant allowed"
	cmd.Long = cmd.Short + ".\n\nAn OPERATION is " + operationNames + ". If one of them is not granted, none is revoked."
	cmd.Example = txExample("revoke $HOT update-state")
	return cmd
}

// delegationCommand takes a grantee and operations, and sends one transaction with a message for each.
func delegationCommand(message func(granter, grantee string, operation types.Operation) (sdk.Msg, error)) *cobra.Command {
	cmd := &cobra.Command{
		Args: cobra.MinimumNArgs(2),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			for name := range operationsByName {
				if len(args) > 0 && !slices.Contains(args, name) {
					names = append(names, name)
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			clientCtx, granter, err := txSigner(cmd)
			if err != nil {
				return err
			}
			grantee, err := canonicalAddress(clientCtx, args[0])
			if err != nil {
				return usagef("GRANTEE: %w", err)
			}
			var msgs []sdk.Msg
			for _, name := range slices.Compact(slices.Sorted(slices.Values(args[1:]))) {
				operation, known := operationsByName[name]
				if !known {
					return usagef("%q is not an operation; choose from %s", name, operationNames)
				}
				msg, err := message(granter, grantee, operation)
				if err != nil {
					return err
				}
				msgs = append(msgs, msg)
			}
			return tx.GenerateOrBroadcastTxCLI(clientCtx, cmd.Flags(), msgs...)
		},
	}
	flags.AddTxFlagsToCmd(cmd)
	return cmd
}

// txSigner returns a tx command's context, and the address of its --from.
func txSigner(cmd *cobra.Command) (sdkclient.Context, string, error) {
	clientCtx, err := sdkclient.GetClientTxContext(cmd)
	if err != nil {
		return clientCtx, "", err
	}
	if clientCtx.FromAddress.Empty() {
		return clientCtx, "", usagef("give the key that signs with --from")
	}
	address, err := clientCtx.TxConfig.SigningContext().AddressCodec().BytesToString(clientCtx.FromAddress)
	return clientCtx, address, err
}

func canonicalAddress(clientCtx sdkclient.Context, text string) (string, error) {
	codec := clientCtx.TxConfig.SigningContext().AddressCodec()
	address, err := codec.StringToBytes(text)
	if err != nil {
		return "", fmt.Errorf(`%q is not an address of this chain (%s); "keys show KEY --address" prints a key's`, text, err.Error())
	}
	return codec.BytesToString(address)
}
