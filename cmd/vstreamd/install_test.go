package main_test

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/needs"
)

// TestOutsideTheCheckout gets the project as its users do.
func TestOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	const command = modulePath + "/cmd/vstreamd"
	installed := filepath.Join(t.TempDir(), "vstreamd")
	r.fetch(t, t.TempDir(), "install", "-n", command+"@"+r.commit) // all but the compiling, which is next
	r.build(t, t.TempDir(), installed, command)

	t.Run("go install", func(t *testing.T) { requireWorksAnywhere(t, installed, r.commit[:12]) })
	t.Run("another chain", func(t *testing.T) { testIntegration(t, r, installed) })
}

func TestDist(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"make", "bash", "tar"} {
		needs.Program(t, program)
	}
	// Another platform, or the usual -trimpath, would compile the SDK again.
	shell, root, dist := release{}, needs.ModuleRoot(t), t.TempDir()
	shell.run(t, root, "make", "dist", "DIST="+dist, "VERSION=v9.8.7", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "DIST_FLAGS=")

	name := fmt.Sprintf("vstreamd_v9.8.7_%s_%s", runtime.GOOS, runtime.GOARCH)
	sum := sha256.Sum256([]byte(readFile(t, dist, name+".tar.gz")))
	require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sum, name), readFile(t, dist, "SHA256SUMS"))
	shell.run(t, dist, "tar", "-xzf", name+".tar.gz")
	require.Equal(t, readFile(t, root, "LICENSE"), readFile(t, dist, name, "LICENSE"))

	binary := filepath.Join(dist, name, "vstreamd")
	info, err := buildinfo.ReadFile(binary)
	require.NoError(t, err)
	require.Contains(t, info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"})
	requireWorksAnywhere(t, binary, "v9.8.7")
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	raw, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(raw)
}

// requireWorksAnywhere is a new user's first minute, in an empty folder.
func requireWorksAnywhere(t *testing.T, binary, version string) {
	t.Helper()
	cli := clitest.CLI{Binary: binary, Home: t.TempDir(), Dir: t.TempDir(), Env: []string{"HOME=" + t.TempDir()}}
	require.Contains(t, cli.Output(t, "version"), version)

	dev := cli.StartDev(t)
	dev.Stdin = strings.NewReader("hello\nworld\n")
	dev.Output(t, "publish", "greetings", "--from", "dev", "--finish")
	require.Regexp(t, `"value":"hello".*\n.*"kind":"finish","value":"world"`, cli.Output(t, "follow", dev.Address+"/greetings"))
	require.Zero(t, dev.Process.Stop(t).Status)
	left, err := os.ReadDir(cli.Dir)
	require.NoError(t, err)
	require.Empty(t, left)
}
