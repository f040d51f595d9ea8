package faultproxy

import (
	"net/http"
	"strings"

	rpctypes "github.com/cometbft/cometbft/rpc/jsonrpc/types"
)

// RequireKey wants the key Other in the place In of every request, and does not pass it on.
// It fires on a request without the key, which it answers as [Unauthorized] does.
const RequireKey Name = "require-key"

// KeyPlace is the part of a request that holds a provider's key.
type KeyPlace string

// The places, each with the form that [RequireKey] wants.
const (
	InPath   KeyPlace = "path"   // http://host/KEY
	InQuery  KeyPlace = "query"  // http://host/?apikey=KEY
	InUser   KeyPlace = "user"   // http://KEY@host
	InHeader KeyPlace = "header" // X-Api-Key: KEY
)

var keyPlaces = []KeyPlace{InPath, InQuery, InUser, InHeader}

const keyParameter, keyHeader = "apikey", "X-Api-Key"

// takeKey reports whether a request may pass, and removes the key from its URL.
func (p *Proxy) takeKey(r *http.Request) bool {
	f := p.active(RequireKey, &call{})
	if f == nil {
		return true
	}
	var key string
	switch f.In {
	case InPath:
		var rest string
		key, rest, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		r.URL.Path, r.URL.RawPath = "/"+rest, ""
	case InQuery:
		query := r.URL.Query()
		key = query.Get(keyParameter)
		query.Del(keyParameter)
		r.URL.RawQuery = query.Encode()
	case InUser:
		key, _, _ = r.BasicAuth()
	case InHeader:
		key = r.Header.Get(keyHeader)
	}
	return key == f.Other || !p.fire(f)
}

// quote describes a request as it was sent, with any key.
func quote(r *http.Request) string {
	text := r.RequestURI
	if user, _, ok := r.BasicAuth(); ok {
		text += " as " + user
	}
	if key := r.Header.Get(keyHeader); key != "" {
		text += " with " + key
	}
	return text
}

func writeUnauthorized(w http.ResponseWriter, r *http.Request) {
	writeRPCError(w, http.StatusUnauthorized, &rpctypes.RPCError{Code: -32002, Message: "invalid key", Data: quote(r)})
}
