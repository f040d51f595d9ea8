package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/internal/tokenfile"
)

const (
	flagTokenFile = "token-file"
	tokenVariable = "VSTREAM_TOKEN"
	defaultServer = "http://127.0.0.1:26660"
)

// ListenerCommand returns the commands that manage and consume a stream server's
// listeners. They take the home folder from the root command's --home flag.
func ListenerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "listener",
		Short: "Manage and consume a stream server's durable listeners",
		Long: `Manage and consume a stream server's durable listeners.

A listener is a named place in the server's archive, which moves only when a consumer acknowledges
what it was sent. These commands use the servers in the home's config/reader.toml, or else
` + defaultServer + `, and the token in its config/server-token. "dev" writes both files.`,
		Example: cmdline.Examples("listener create ticks --stream ticker/blocks", "listener consume ticks", "listener show ticks"),
	}
	cmd.AddCommand(
		listenerCreateCommand(), listenerUpdateCommand(), listenerListCommand(), listenerResetCommand(), listenerConsumeCommand(),
		listenerParkedCommand(), listenerReplayCommand(), listenerDiscardCommand(), listenerSkipCommand(),
		listenerAction("show", "Print a listener and its status", (*listener.Client).Get),
		listenerAction("start", "Let a stopped listener deliver again", (*listener.Client).Start),
		listenerAction("stop", "Pause a listener, keeping its place", (*listener.Client).Stop),
		listenerAction("delete", "Remove a listener, and print its last status", (*listener.Client).Delete),
	)
	addListenerFlags(cmd)
	return cmd
}

// addListenerFlags gives each of a command's children the flags that withListeners reads.
func addListenerFlags(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		child.Flags().StringArray(flagServer, nil, "HTTP `URL` of the stream server; repeat it for servers that share an archive")
		child.Flags().String(flagTokenFile, "", "read the token from `FILE` (default: the variable "+tokenVariable+", or config/server-token in the home)")
		cmdline.AddConnectionFlags(child, flagServer)
		addOutputFlag(child)
	}
}

// withListeners adapts a command's body, giving it a client and a printer.
func withListeners(run func(cmd *cobra.Command, args []string, server *listener.Client, out *printer) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		out, err := newPrinter(cmd)
		if err != nil {
			return err
		}
		server, err := listenerClient(cmd)
		if err == nil {
			err = run(cmd, args, server, out)
		}
		if flushErr := out.Flush(); err == nil {
			err = flushErr
		}
		if errors.Is(err, listener.ErrInvalid) {
			return cmdline.Usage(err)
		}
		return err
	}
}

// withListener is withListeners for a command that prints one listener.
func withListener(run func(*cobra.Command, []string, *listener.Client) (listener.Info, error)) func(*cobra.Command, []string) error {
	return withListeners(func(cmd *cobra.Command, args []string, server *listener.Client, out *printer) error {
		info, err := run(cmd, args, server)
		if err != nil {
			return err
		}
		return out.listener(info)
	})
}

func listenerClient(cmd *cobra.Command) (*listener.Client, error) {
	home := cmdline.Home(cmd)
	servers, _ := cmd.Flags().GetStringArray(flagServer)
	if len(servers) == 0 {
		settings, err := ReadSettings(home)
		if err != nil {
			return nil, err
		}
		if servers = settings.Servers; len(servers) == 0 {
			servers = []string{defaultServer}
		}
	}
	connection, err := cmdline.ReadConnection(cmd, servers)
	if err != nil {
		return nil, err
	}
	token, err := listenerToken(cmd)
	if err != nil {
		return nil, err
	}
	return listener.New(listener.Config{
		Servers: servers, Token: token, Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
		Headers: connection.Headers, RootCAs: connection.RootCAs, RequestTimeout: connection.RequestTimeout,
	})
}

func listenerToken(cmd *cobra.Command) (string, error) {
	path, _ := cmd.Flags().GetString(flagTokenFile)
	if token := os.Getenv(tokenVariable); path == "" && token != "" {
		return token, nil
	}
	path = cmp.Or(path, tokenfile.Path(cmdline.Home(cmd)))
	token, err := tokenfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no token in %s: give --%s a named token, or a copy of the server's config/server-token", path, flagTokenFile)
	}
	return token, err
}

func listenerAction(verb, short string, act func(*listener.Client, context.Context, string) (listener.Info, error)) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " NAME",
		Short:   short,
		Example: cmdline.Examples("listener " + verb + " ticks"),
		Args:    cobra.ExactArgs(1),
		RunE: withListeners(func(cmd *cobra.Command, args []string, server *listener.Client, out *printer) error {
			info, err := act(server, cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if verb == "delete" && !out.json {
				return out.line(fmt.Appendf(nil, "deleted %s at checkpoint %d", info.Name, info.Status.Checkpoint))
			}
			return out.listener(info)
		}),
	}
}

func listenerResetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reset NAME HEIGHT",
		Short: "Make a listener deliver from a height",
		Long: `Make a listener deliver from a height, or with 0 from the start of the archive.

It forgets its batches in flight, its gaps and its parked entries. A later height skips entries.`,
		Example: cmdline.Examples("listener reset ticks 120", "listener reset ticks 0"),
		Args:    cobra.ExactArgs(2),
		RunE: withListener(func(cmd *cobra.Command, args []string, server *listener.Client) (listener.Info, error) {
			height, err := strconv.ParseInt(args[1], 10, 64)
			if err != nil {
				return listener.Info{}, usagef("the height %.40q is not a whole number", args[1])
			}
			return server.Reset(cmd.Context(), args[0], height)
		}),
	}
}

func listenerListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "Print all listeners that the token may see",
		Example: cmdline.Examples("listener list"),
		Args:    cobra.NoArgs,
		RunE: withListeners(func(cmd *cobra.Command, _ []string, server *listener.Client, out *printer) error {
			var all []listener.Info
			for info, err := range server.List(cmd.Context()) {
				if err != nil {
					return err
				}
				all = append(all, info)
			}
			return out.listeners(all)
		}),
	}
}
