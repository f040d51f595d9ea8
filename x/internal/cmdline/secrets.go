package cmdline

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
)

var (
	variable = regexp.MustCompile(`\$\{\w+\}`)
	// anyURL ends before a space or an unescaped quote, and before any punctuation there.
	// It goes past a space if an @ follows, since that space may be in a password.
	anyURL = regexp.MustCompile(`\w+://((\\.|[^"\n])*@)?(\\.|[^\s"])*[^\s".,:;)]`)
)

// expand replaces each ${NAME} with that environment variable. Any other $ stays, since a
// password may have one.
func expand(text string) (_ string, err error) {
	return variable.ReplaceAllStringFunc(text, func(reference string) string {
		name := strings.Trim(reference, "${}")
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" {
			err = errors.Join(err, fmt.Errorf("the environment variable %s is not set", name))
		}
		return value
	}), err
}

// redact cuts each URL in a text down to its scheme and host, since a key can be in any other
// part. It is for the words of libraries that quote their input.
func redact(text string) string {
	return anyURL.ReplaceAllStringFunc(text, func(address string) string {
		scheme, _, _ := strings.Cut(address, "://")
		// An @ after the host means that a slash in the password has cut the host short.
		if parsed, err := url.Parse(address); err == nil && !strings.Contains(parsed.RequestURI()+parsed.Fragment, "@") {
			return scheme + "://" + parsed.Host
		}
		return scheme + "://…"
	})
}
