// Package needs skips a test that lacks an outside program or data, and says what is missing.
// With VSTREAM_TEST_NO_SKIP set, as it is in CI, the test fails instead, except for [Vectors].
package needs

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const noSkip = "VSTREAM_TEST_NO_SKIP"

// Missing ends the test for want of what is described.
func Missing(tb testing.TB, format string, args ...any) {
	tb.Helper()
	what := fmt.Sprintf(format, args...)
	if os.Getenv(noSkip) != "" {
		tb.Fatalf("this test needs %s, and %s forbids skipping it", what, noSkip)
	}
	tb.Skipf("this test needs %s", what)
}

// Program returns the path of the first of the programs that is installed. Each is a name to
// find on PATH, or a path that may hold wildcards, as in /usr/lib/postgresql/*/bin/initdb.
func Program(tb testing.TB, programs ...string) string {
	tb.Helper()
	for _, program := range programs {
		candidates := []string{program}
		if filepath.IsAbs(program) {
			candidates, _ = filepath.Glob(program) // A bad pattern matches nothing.
		}
		for _, candidate := range candidates {
			if path, err := exec.LookPath(candidate); err == nil {
				return path
			}
		}
	}
	Missing(tb, "the program %s", strings.Join(programs, " or "))
	return ""
}

// Vectors returns the folder of public test vectors, which are not part of the repository:
// VSTREAM_TEST_VECTORS if that is set, else shared/vectors beside the checkout. A relative path
// starts at the checkout. Nothing installs them, so without them the test always skips.
func Vectors(tb testing.TB) string {
	tb.Helper()
	folder := cmp.Or(os.Getenv("VSTREAM_TEST_VECTORS"), "../shared/vectors")
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(ModuleRoot(tb), folder)
	}
	if _, err := os.Stat(folder); err != nil {
		tb.Skipf("this test needs the test vectors in %s (or set VSTREAM_TEST_VECTORS)", folder)
	}
	return folder
}

// ModuleRoot returns the folder of the go.mod that the running test belongs to.
func ModuleRoot(tb testing.TB) string {
	tb.Helper()
	folder, err := os.Getwd()
	if err != nil {
		tb.Fatal(err)
	}
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return folder
		}
	}
	tb.Fatal("no go.mod above the working directory")
	return ""
}
