// Package clitest runs vstreamd as a real process, for tests of what users type and see. It
// imports nothing of the SDK, so a test package that uses only this one links quickly.
package clitest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/vstream-zone/vstream/testutil/needs"
)

var built struct {
	sync.Once
	path string
	err  error
}

// Binary returns the path of vstreamd: VSTREAM_TEST_BINARY if that is set, as it is by
// "make test", and otherwise a build of the working tree that all test packages share.
func Binary(tb testing.TB) string {
	tb.Helper()
	path := os.Getenv("VSTREAM_TEST_BINARY")
	if path == "" {
		root := needs.ModuleRoot(tb)
		built.Do(func() { built.path, built.err = build(filepath.Join(root, "build", "test")) })
		if built.err != nil {
			tb.Fatalf("build vstreamd: %v", built.err)
		}
		path = built.path
	}
	// Looking at the file also keeps "go test" from reusing the results of another binary.
	if _, err := os.Stat(path); err != nil {
		tb.Fatalf("find vstreamd: %v", err)
	}
	return path
}

// build takes turns with other test processes. All but the first find the binary up to date.
func build(folder string) (string, error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(folder)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", folder, err)
	}
	path := filepath.Join(folder, "vstreamd")
	output, err := exec.Command("go", "build", "-o", path, "github.com/vstream-zone/vstream/cmd/vstreamd").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
}
