package faultproxy

import (
	"bytes"
	"net/http"
)

// Faults of a cache in front of a node. It keeps its first answers until it is cleared, and
// fires when the node's present answer differs.
const (
	// CacheReplies keeps the reply to each request body, byte for byte.
	CacheReplies Name = "cache-replies"
	// CacheInfo keeps the result of abci_info, whatever the call's ID and parameters.
	CacheInfo Name = "cache-info"
)

// keep returns the first value that the fault was given under a key.
func (p *Proxy) keep(f *activeFault, key string, value []byte) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, known := f.kept[key]; !known {
		f.kept[key] = value
	}
	return f.kept[key]
}

// sendOrRecall is send, through [CacheReplies].
func (p *Proxy) sendOrRecall(method, url string, body []byte, calls []*call) (reply, error) {
	res, err := p.send(method, url, body)
	if f := p.active(CacheReplies, calls...); f != nil && err == nil && res.status == http.StatusOK {
		if first := p.keep(f, string(body), res.body); !bytes.Equal(first, res.body) && p.fire(f) {
			res.body = first
		}
	}
	return res, err
}

func cacheInfo(x *exchange, f *activeFault) error {
	if x.call.Method == methodInfo && x.answer.Error == nil {
		x.answer.Result = x.proxy.keep(f, methodInfo, x.answer.Result)
	}
	return nil
}
