package needs_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/vstream-zone/vstream/testutil/needs"
)

func ExampleProgram() {
	t := new(testing.T) // a test passes its own
	fmt.Println(filepath.Base(needs.Program(t, "no-such-program", "sh")))
	// Output: sh
}
