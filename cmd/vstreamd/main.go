// Command vstreamd runs the reference chain, and publishes and reads streams on other chains that
// have the module. Start with "vstreamd dev".
package main

import (
	"os"

	"github.com/vstream-zone/vstream/cmd/vstreamd/internal/command"
)

func main() {
	os.Exit(command.Run(os.Args[1:]))
}
