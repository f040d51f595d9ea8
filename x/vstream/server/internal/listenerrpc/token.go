package listenerrpc

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/vstream-zone/vstream/x/vstream/internal/atomicfile"
	"github.com/vstream-zone/vstream/x/vstream/internal/textfile"
)

const (
	minTokenBytes = 16
	maxTokenBytes = 4096
)

// LoadToken returns the token in a file. If there is no file, it first writes a random
// token that only the file's owner can read. Errors never quote the content.
func LoadToken(path string) (string, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := atomicfile.Write(path, []byte(rand.Text()+"\n")); err != nil {
			return "", fmt.Errorf("writing the listener token: %w", err)
		}
	}
	text, err := textfile.Read(path, maxTokenBytes)
	if err != nil {
		return "", fmt.Errorf("reading the listener token: %w", err)
	}
	token := strings.TrimSpace(string(text))
	if len(token) < minTokenBytes || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one word of at least %d ASCII characters; delete it to get a new token", path, minTokenBytes)
	}
	return token, nil
}
