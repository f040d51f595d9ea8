package examples

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/needs"
)

var (
	goBlock  = regexp.MustCompile("(?s)```go\n(.*?)```")
	anyBlock = regexp.MustCompile("(?s)```.*?```")
	link     = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notSlug  = regexp.MustCompile(`[^a-z0-9 _-]`)
)

// files returns the text of the project's files that end in the suffix, by path.
func files(t *testing.T, suffix string) map[string]string {
	root := needs.ModuleRoot(t)
	texts := map[string]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "node_modules" || entry.Name() == ".git" || path == filepath.Join(root, "build")) {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, suffix) {
			return err
		}
		text, err := os.ReadFile(path)
		texts[path] = string(text)
		return err
	}))
	require.NotEmpty(t, texts)
	return texts
}

// Every Go block in the docs stands in a Go file too, where the compiler checks it. A
// line of "// ..." marks code that the docs leave out.
func TestCodeInTheDocsIsCompiled(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var all strings.Builder
	for _, text := range files(t, ".go") {
		all.WriteString(squeeze(text) + "\n")
	}
	for path, text := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			for part := range strings.SplitSeq(block[1], "// ...") {
				assert.True(t, strings.Contains(all.String(), squeeze(part)), "%s has code that is in no Go file:\n%s", path, part)
			}
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(anyBlock.ReplaceAllString(text, ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			_, err := os.Stat(target)
			if !assert.NoError(t, err, path) || match[2] == "" {
				continue
			}
			var slugs []string
			for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
				slugs = append(slugs, strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			assert.Contains(t, slugs, match[2], "%s links to %s", path, match[0])
		}
	}
}
