package cli_test

import (
	"fmt"

	"github.com/spf13/cobra"

	readercli "github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/server/cli"
)

// A chain's own binary gets the stream server like this.
func ExampleCommands() {
	root := &cobra.Command{Use: "acmed"}
	root.PersistentFlags().String("home", ".acmed", "the folder for settings and data")
	for _, cmd := range cli.Commands() {
		readercli.CancelOnSignal(cmd)
		root.AddCommand(cmd)
		fmt.Println(cmd.CommandPath())
	}
	// Output:
	// acmed serve
	// acmed archive
}
