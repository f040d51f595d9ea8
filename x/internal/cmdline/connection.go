package cmdline

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/vstream-zone/vstream/x/internal/textfile"
)

const maxCABytes = 4 << 20

// Connection says how some addresses are reached. Its fields are those of the same names in
// the configurations of the reader, the publisher, the listener client and the relayer.
type Connection struct {
	Headers        map[string]http.Header
	RootCAs        *x509.CertPool
	RequestTimeout time.Duration
}

// Connection returns what the settings of a home say about the addresses, in which it
// replaces each ${NAME}.
func (s Settings) Connection(home string, addresses ...[]string) (Connection, error) {
	return s.connection(home, new(connectionFlags), addresses)
}

func (s Settings) connection(home string, given *connectionFlags, addresses [][]string) (c Connection, err error) {
	c.RequestTimeout = cmp.Or(given.timeout, Duration(s.RequestTimeout))
	if c.RootCAs, err = readRoots(cmp.Or(given.caFile, inHome(home, s.CAFile))); err != nil {
		return c, err
	}
	for _, list := range addresses {
		for i, typed := range list {
			if list[i], err = expand(typed); err != nil {
				return c, fmt.Errorf("an address: %w", err)
			}
			header, err := parseHeaders(s.headersFor(typed, list[i]))
			if err != nil {
				return c, fmt.Errorf("%s: headers: %w", SettingsPath(home, ReaderFile), err)
			}
			flagged, err := parseHeaders(slices.Concat(given.headers[""], given.headers[typed]))
			if err != nil {
				return c, err
			}
			if maps.Copy(header, flagged); len(header) > 0 {
				if c.Headers == nil {
					c.Headers = map[string]http.Header{}
				}
				c.Headers[list[i]] = header
			}
		}
	}
	return c, nil
}

// headersFor finds an address in the table of headers, with or without a last slash.
func (s Settings) headersFor(spellings ...string) (lines []string) {
	for _, address := range slices.Sorted(maps.Keys(s.Headers)) {
		if slices.ContainsFunc(spellings, func(used string) bool { return strings.TrimSuffix(used, "/") == strings.TrimSuffix(address, "/") }) {
			lines = append(lines, s.Headers[address]...)
		}
	}
	return lines
}

// parseHeaders reads lines like "Name: value". Its errors quote nothing: a line that is
// malformed may be the bare key.
func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		line, err := expand(line)
		if err != nil {
			return nil, err
		}
		name, value, _ := strings.Cut(line, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch {
		case !httpguts.ValidHeaderFieldName(name) || value == "":
			return nil, errors.New("a header is a name, a colon and a value, all in one pair of quotes: 'X-Api-Key: KEY'")
		case !httpguts.ValidHeaderFieldValue(value):
			return nil, errors.New("a header's value has a line break or another control character")
		}
		header.Add(name, value)
	}
	return header, nil
}

// readRoots returns the system's authorities and those of a PEM file, or nil for no file.
func readRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := textfile.Read(path, maxCABytes)
	if err != nil {
		return nil, fmt.Errorf("the CA file must be PEM text: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("the CA file %s has no certificate in PEM, with -----BEGIN CERTIFICATE----- on a line of its own", path)
	}
	return roots, nil
}
