package cli

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

// TokenCommand returns the commands that manage the named tokens for a stream server's
// listeners. They take the home folder from the root command's --home flag.
func TokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Manage the named tokens for a stream server's listeners",
		Long: `Manage the named tokens for a stream server's listeners, while it runs.

These commands need the operator's own token, which is the server's config/server-token. They find it
and the server as the listener commands do.`,
		Example: cmdline.Examples("token create billing --role manage --listeners billing- --prefix dex/ > billing.token", "token revoke billing"),
	}
	cmd.AddCommand(tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
	addListenerFlags(cmd)
	return cmd
}

func tokenCreateCommand() *cobra.Command {
	var token listener.Token
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token, and print it this once",
		Long: `Make a token, and print it this once: the server keeps only its hash.

The role consume may look at listeners and consume them, and manage may also create, change and delete them.
A listener is in the token's scope if its name starts with --listeners, and all its streams with a --prefix.`,
		Example: cmdline.Examples("token create billing --role manage --listeners billing- --prefix dex/ > billing.token"),
		Args:    cobra.ExactArgs(1),
		RunE: withListeners(func(cmd *cobra.Command, args []string, server *listener.Client, out *printer) error {
			token.Name = args[0]
			created, err := server.CreateToken(cmd.Context(), token)
			if err != nil {
				return err
			}
			return out.line([]byte(created.Secret))
		}),
	}
	cmd.Flags().StringVar((*string)(&token.Role), "role", "", "`ROLE` of the token: manage or consume")
	cmd.Flags().StringVar(&token.Listeners, "listeners", "", "allow only listeners whose names start with `PREFIX` (default: all)")
	cmd.Flags().StringArrayVar(&token.Prefixes, flagPrefix, nil, "allow only streams whose IDs start with `P`; may be repeated (default: all)")
	_ = cmd.MarkFlagRequired("role") // It fails only for an unknown flag.
	return cmd
}

func tokenListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "Print the names, roles and scopes of all tokens",
		Example: cmdline.Examples("token list"),
		Args:    cobra.NoArgs,
		RunE: withListeners(func(cmd *cobra.Command, _ []string, server *listener.Client, out *printer) error {
			tokens, err := server.Tokens(cmd.Context())
			if err != nil {
				return err
			} else if out.json {
				return objects(out, tokens)
			}
			table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tROLE\tLISTENERS\tSTREAMS\tCREATED")
			for _, t := range tokens {
				fmt.Fprintf(table, "%s\t%s\t%s*\t%s\t%s\n", t.Name, t.Role, t.Listeners, strings.Join(t.Prefixes, "* ")+"*", t.CreatedAt.Format(time.RFC3339))
			}
			return table.Flush()
		}),
	}
}

func tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Remove a token, and end its connections",
		Example: cmdline.Examples("token revoke billing"),
		Args:    cobra.ExactArgs(1),
		RunE: withListeners(func(cmd *cobra.Command, args []string, server *listener.Client, out *printer) error {
			token, err := server.RevokeToken(cmd.Context(), args[0])
			if err != nil {
				return err
			} else if out.json {
				return out.object(token)
			}
			return out.line([]byte("revoked " + token.Name))
		}),
	}
}
