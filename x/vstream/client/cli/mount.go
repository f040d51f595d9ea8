package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	sdkclient "github.com/cosmos/cosmos-sdk/client"
)

// Mount adds [ReaderCommands] and publish to a chain's root command, and
// puts the commands of [TxCommand] under its "tx", in place of autocli's. Call it after
// adding the chain's own commands; autocli may run before or after.
//
// If the root has a prove or a verify of its own, ours is vstream-prove or vstream-verify.
// If it has one of the other names, Mount changes nothing and returns an error.
func Mount(root *cobra.Command) error {
	commands := append(ReaderCommands(), PublishCommand())
	for _, cmd := range commands {
		if name := cmd.Name(); (name == "prove" || name == "verify") && child(root, name) != nil {
			cmd.Use, cmd.Example = "vstream-"+cmd.Use, strings.ReplaceAll(cmd.Example, " "+name+" ", " vstream-"+name+" ")
		}
		if child(root, cmd.Name()) != nil {
			return fmt.Errorf("vstream: %s has a command %q already; rename it, or add ReaderCommands and PublishCommand under a parent of your own",
				root.Name(), cmd.Name())
		}
	}
	for _, cmd := range commands {
		CancelOnSignal(cmd)
		root.AddCommand(cmd)
	}

	txGroup := child(root, "tx")
	if txGroup == nil {
		txGroup = &cobra.Command{Use: "tx", Short: "Build, sign and send transactions", RunE: sdkclient.ValidateCmd}
		root.AddCommand(txGroup)
	}
	ours := TxCommand()
	if generated := child(txGroup, ours.Name()); generated != nil {
		txGroup.RemoveCommand(generated)
		for _, cmd := range generated.Commands() {
			if child(ours, cmd.Name()) == nil {
				ours.AddCommand(cmd)
			}
		}
	}
	AddProviderFlags(ours)
	txGroup.AddCommand(ours)
	return nil
}

func child(parent *cobra.Command, name string) *cobra.Command {
	for _, cmd := range parent.Commands() {
		if cmd.Name() == name || cmd.HasAlias(name) {
			return cmd
		}
	}
	return nil
}

// CancelOnSignal makes the first SIGINT or SIGTERM cancel the context of cmd, or of any
// command below it, and the second end the process. Don't give it the SDK's commands:
// most ignore their context.
func CancelOnSignal(cmd *cobra.Command) {
	for _, below := range cmd.Commands() {
		CancelOnSignal(below)
	}
	run := cmd.RunE
	if run == nil {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, restore := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer restore()
		context.AfterFunc(ctx, restore)
		cmd.SetContext(ctx)
		return run(cmd, args)
	}
}
