package main_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/needs"
)

const modulePath = "github.com/vstream-zone/vstream"

// release is the working tree as a commit in a local repository, which git serves in place
// of the module's home.
type release struct {
	commit string
	env    []string
}

// run runs a program to a good end, and returns its standard output.
func (r release) run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), r.env...)
	output, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, output, &stderr)
	return strings.TrimSpace(string(output))
}

// newRelease commits with a fixed author and date, so the version depends on the content alone:
// no cached copy of other content can stand in, and the same content is not compiled twice.
func newRelease(t *testing.T) release {
	t.Helper()
	needs.Program(t, "git")
	root, repository := needs.ModuleRoot(t), t.TempDir()
	r := release{env: []string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
		"GOPRIVATE=" + modulePath, "GONOPROXY=" + modulePath, "GOWORK=off",
		// Building this test has fetched the other modules, and checked them against go.sum.
		"GOSUMDB=off",
	}}
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		r.env = append(r.env, role+"_NAME=test", role+"_EMAIL=test@example.com", role+"_DATE=2024-01-01T00:00:00Z")
	}
	git := func(args ...string) string {
		return r.run(t, root, "git", append([]string{"--git-dir", repository, "--work-tree", root}, args...)...)
	}
	r.run(t, repository, "git", "init", "--bare", "--initial-branch", "main")
	git("add", "--all")
	git("commit", "--message", "Release")
	r.commit = git("rev-parse", "HEAD")
	for name := range strings.SplitSeq(strings.TrimRight(git("ls-files", "-z"), "\x00"), "\x00") {
		_, _ = os.Lstat(filepath.Join(root, name)) // or "go test" would reuse a result after the file changed
	}
	r.borrowModuleCache(t, r.run(t, root, "go", "env", "GOMODCACHE"))
	return r
}

// borrowModuleCache removes afterwards what fetching the release adds to the module cache. In a
// cache of the test's own the SDK would have another path, and be compiled again.
func (r release) borrowModuleCache(t *testing.T, cache string) {
	t.Helper()
	lock, err := os.Open(cache)
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)) // against other runs of this test

	short, downloads := r.commit[:12], filepath.Join(cache, "cache", "download", modulePath)
	clone := filepath.Join(cache, "cache", "vcs", fmt.Sprintf("%x", sha256.Sum256([]byte("git3:https://"+modulePath))))
	patterns := []string{filepath.Join(cache, modulePath+"@*-"+short), filepath.Join(downloads, "@v", "*-"+short+".*")}
	for _, path := range []string{clone, clone + ".info", clone + ".lock", filepath.Dir(downloads), filepath.Dir(filepath.Join(cache, modulePath))} {
		if _, err := os.Stat(path); err != nil {
			patterns = append(patterns, path)
		}
	}
	t.Cleanup(func() {
		defer lock.Close()
		for _, pattern := range patterns {
			paths, _ := filepath.Glob(pattern) // A bad pattern matches nothing.
			for _, path := range paths {
				require.NoError(t, filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
					if err == nil && entry.IsDir() {
						err = os.Chmod(path, 0o755) // Go makes them read-only.
					}
					return err
				}))
				require.NoError(t, os.RemoveAll(path))
			}
		}
	})
}
