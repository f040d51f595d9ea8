package cli_test

import (
	"fmt"
	"log"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/vstream/client/cli"
)

func ExampleMount() {
	root := &cobra.Command{Use: "acmed"}
	root.PersistentFlags().String("home", "", "the folder of settings and keys")
	if err := cli.Mount(root); err != nil {
		log.Fatal(err)
	}
	for _, cmd := range root.Commands() {
		fmt.Println(cmd.CommandPath())
	}
	// Output:
	// acmed follow
	// acmed history
	// acmed latest
	// acmed prove
	// acmed publish
	// acmed trust
	// acmed tx
	// acmed verify
}
