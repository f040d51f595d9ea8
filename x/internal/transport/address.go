package transport

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// shortestSecret keeps parts of an address such as "v1" and "rpc" readable in messages.
const shortestSecret = 4

// schemes maps those that node addresses are written with to the ones that are spoken.
var schemes = map[string]string{"http": "http", "https": "https", "tcp": "http", "ws": "http", "wss": "https", "unix": "unix"}

// parseAddress never quotes the address, since any part of a malformed one may be a key.
func parseAddress(address string) (*url.URL, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || schemes[u.Scheme] == "" || u.Hostname() == "" && u.Scheme != "unix" {
		return nil, errors.New("an address is not an http, https or tcp URL such as http://localhost:26657; " +
			"in a user name or password, write characters such as / and # as %2F and %23")
	}
	u.Scheme, u.Fragment = schemes[u.Scheme], ""
	return u, nil
}

// Name returns what may be shown of an address: its scheme, host and port.
func Name(address string) string {
	u, err := parseAddress(address)
	switch {
	case err != nil:
		return "a malformed address"
	case u.Scheme == "unix":
		return "unix://" + u.Host + u.Path
	}
	return u.Scheme + "://" + u.Host
}

// requestHeader returns what every request carries: the given fields, and the URL's user
// as basic authentication.
func requestHeader(user *url.Userinfo, given http.Header) http.Header {
	header := http.Header{"Cache-Control": {"no-cache"}}
	if user != nil {
		password, _ := user.Password()
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	for name, values := range given {
		header[http.CanonicalHeaderKey(name)] = values
	}
	return header
}

// newScrubber removes whatever may be a key from text that a provider or a library wrote.
func newScrubber(u *url.URL, header http.Header) *strings.Replacer {
	password, _ := u.User.Password()
	secrets := []string{u.User.Username(), password}
	for _, part := range strings.FieldsFunc(u.EscapedPath()+"&"+u.RawQuery, func(r rune) bool { return r == '/' || r == '&' }) {
		_, value, _ := strings.Cut(part, "=")
		inPath, _ := url.PathUnescape(part)
		inQuery, _ := url.QueryUnescape(value)
		secrets = append(secrets, part, value, inPath, inQuery)
	}
	for _, values := range header {
		for _, value := range values {
			secrets = append(secrets, value, value[strings.LastIndexByte(value, ' ')+1:]) // also without a word such as Bearer
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // one may begin with another
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			pairs = append(pairs, secret, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}
