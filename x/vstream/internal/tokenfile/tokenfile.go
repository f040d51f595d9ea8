// Package tokenfile keeps the bearer token of a stream server's listeners. Its errors
// never quote a file's content.
package tokenfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/internal/atomicfile"
)

const (
	minBytes = 16
	maxBytes = 4096
)

// Header carries the token where a provider in front of the server needs Authorization for its own key.
const Header = "Vstream-Token"

// Path returns where a home keeps its token.
func Path(home string) string { return filepath.Join(home, "config", "server-token") }

// Read returns the token in a file.
func Read(path string) (string, error) {
	text, err := textfile.Read(path, maxBytes)
	if err != nil {
		return "", fmt.Errorf("reading the listener token: %w", err)
	}
	token := strings.TrimSpace(string(text))
	if len(token) < minBytes || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("the token file %s must hold one word of at least %d ASCII characters; a server makes a new one if there is no file", path, minBytes)
	}
	return token, nil
}

// Ensure is [Read], but if there is no file it first writes a random token that only the
// file's owner can read.
func Ensure(path string) (string, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := atomicfile.Write(path, []byte(rand.Text()+"\n")); err != nil {
			return "", fmt.Errorf("writing the listener token: %w", err)
		}
	}
	return Read(path)
}
