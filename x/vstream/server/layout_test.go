package server_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/needs"
)

// eachLiteral visits the string literals, imports included, of the product's source. That is
// all Go under x, app and cmd, apart from tests and the packages that only serve tests.
func eachLiteral(t *testing.T, visit func(path, literal string)) {
	root, files := needs.ModuleRoot(t), token.NewFileSet()
	for _, top := range []string{"x", "app", "cmd"} {
		require.NoError(t, filepath.WalkDir(filepath.Join(root, top), func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && (strings.HasSuffix(path, "test") || entry.Name() == "testdata" || entry.Name() == "node_modules"):
				return fs.SkipDir
			case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
				return nil
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			for node := range ast.Preorder(file) {
				if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
					visit(filepath.ToSlash(strings.TrimPrefix(path, root)), literal.Value)
				}
			}
			return nil
		}))
	}
}

func TestNoProductPackageImportsATestKit(t *testing.T) {
	kit := regexp.MustCompile(`^"github\.com/vstream-zone/vstream/(testutil/.*|.*test)"$`)
	eachLiteral(t, func(path, literal string) { assert.NotRegexp(t, kit, literal, path) })
}

func TestAllSQLIsInTheArchive(t *testing.T) {
	sql := regexp.MustCompile(`\b(SELECT|INSERT INTO|UPDATE \w+ SET|DELETE FROM|CREATE TABLE)\b|^"(database/sql|github\.com/jackc/|modernc\.org/)`)
	inArchive := 0
	eachLiteral(t, func(path, literal string) {
		if !strings.HasPrefix(path, "/x/vstream/server/internal/archive/") {
			assert.NotRegexp(t, sql, literal, path)
		} else if sql.MatchString(literal) {
			inArchive++
		}
	})
	require.Positive(t, inArchive)
}
