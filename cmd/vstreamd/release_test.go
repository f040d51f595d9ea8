package main_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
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
	cache  []string // more of env, for commands that download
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

// newRelease commits with a fixed author and date, so the version depends on the content alone.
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
	r.cache = r.newModuleCache(t, root)
	return r
}

// newModuleCache returns the settings for a module cache of the test's own. To spare unpacking,
// it starts with links to the dependencies in the real one, which also serves as its first proxy.
func (r release) newModuleCache(t *testing.T, root string) []string {
	t.Helper()
	shared, own := r.run(t, root, "go", "env", "GOMODCACHE"), t.TempDir()
	modules := r.run(t, root, "go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Dir}}\n{{.GoMod}}{{end}}{{end}}", "./cmd/vstreamd")
	for _, path := range slices.Compact(slices.Sorted(strings.SplitSeq(modules, "\n"))) {
		name, cached := strings.CutPrefix(path, shared)
		if !cached {
			continue
		}
		require.NoError(t, os.MkdirAll(filepath.Dir(own+name), 0o700))
		if version, isGoMod := strings.CutSuffix(name, ".mod"); isGoMod {
			// Go takes a folder as unpacked only if its checksum is there.
			require.NoError(t, os.WriteFile(own+version+".ziphash", []byte(readFile(t, shared+version+".ziphash")), 0o600))
		} else {
			require.NoError(t, os.Symlink(path, own+name))
		}
	}
	return []string{
		"GOMODCACHE=" + own,
		"GOPROXY=file://" + shared + "/cache/download," + r.run(t, root, "go", "env", "GOPROXY"),
		"GOFLAGS=-modcacherw " + r.run(t, root, "go", "env", "GOFLAGS"),
	}
}

// fetch runs a go command that may download, into the test's own module cache.
func (r release) fetch(t *testing.T, dir string, args ...string) string {
	t.Helper()
	r.env = slices.Concat(r.env, r.cache)
	return r.run(t, dir, "go", args...)
}

// build makes dir a module that requires the release, and builds a main package there. It compiles
// the release as it was fetched, against the real module cache with downloads off: in the
// test's own the SDK has another path, and would be compiled again.
func (r release) build(t *testing.T, dir, output, pkg string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.sum"), []byte(readFile(t, needs.ModuleRoot(t), "go.sum")), 0o600))
	r.fetch(t, dir, "mod", "init", "example.com/"+filepath.Base(output))
	r.fetch(t, dir, "get", modulePath+"@"+r.commit)
	r.fetch(t, dir, "list", "-mod=mod", "-deps", pkg)
	r.fetch(t, dir, "mod", "edit", "-replace", modulePath+"="+r.fetch(t, dir, "list", "-m", "-f", "{{.Dir}}", modulePath))
	r.env = slices.Concat(r.env, []string{"GOPROXY=off", "GONOPROXY=none"})
	r.run(t, dir, "go", "build", "-o", output, pkg)
}
