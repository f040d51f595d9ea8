package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// ProveLog implements [Source].
func (n *Node) ProveLog(ctx context.Context, height int64) (Proof, error) {
	query := storeQuery("", height, true)
	query.Data = types.LogKey()
	results, err := n.queryStore(ctx, []transport.Query{query}, proofReply, true)
	if err != nil {
		return Proof{}, err
	} else if results[0].Err != nil {
		return Proof{}, n.lacks(height, results[0].Err)
	}
	return Proof{results[0].Value, results[0].Proof}, nil
}

// errNoPaths is what a server of the first release comes to.
var errNoPaths = pool.Missingf("it serves no paths")

// ProveLog implements [Source].
func (s *Server) ProveLog(ctx context.Context, height int64) (Proof, error) {
	var res serverv1.ProofsResponse
	req := serverv1.ProofsRequest{Height: height, Ids: []string{types.JournalID}, Log: true}
	if err := s.insist(height, func() error { return s.call(ctx, "proofs", &req, &res) }); err != nil {
		return Proof{}, err
	} else if res.Log == nil {
		return Proof{}, errNoPaths
	}
	return proofOf(*res.Log), nil
}

// callPaths calls a method that a server of the first release does not have.
func (s *Server) callPaths(ctx context.Context, method string, req request, res reply) error {
	err := s.call(ctx, method, req, res)
	if e, ok := errors.AsType[*transport.Error](err); ok && (e.Answer.Status == http.StatusNotFound || e.Answer.Status == http.StatusMethodNotAllowed) {
		return errNoPaths
	}
	return err
}

// Path returns the unchecked path of an entry, or of the stream's nearest later one that has a path.
func (s *Server) Path(ctx context.Context, id string, sequence, logSize uint64) (*serverv1.EntryPath, error) {
	var res serverv1.PathResponse
	if err := s.callPaths(ctx, "path", &serverv1.PathRequest{Stream: id, Sequence: sequence, LogSize: logSize}, &res); err != nil {
		return nil, err
	} else if res.Path == nil {
		return nil, pool.Missingf("it has no path for sequence %d of %s, or any later", sequence, id)
	}
	return res.Path, nil
}

// Ancestry returns the unchecked branches from a stream toward the ancestor that published a sequence.
func (s *Server) Ancestry(ctx context.Context, id string, sequence, logSize uint64) ([]serverv1.Branch, error) {
	var res serverv1.AncestryResponse
	err := s.callPaths(ctx, "ancestry", &serverv1.AncestryRequest{Stream: id, Sequence: sequence, LogSize: logSize}, &res)
	return res.Branches, err
}

// CachedPage returns valid cells from the one that holds first toward the one that holds
// last, by a request that a cache can answer. It returns none if only [Server.Page] can tell.
func (s *Server) CachedPage(ctx context.Context, id string, first, last uint64, maxBytes int) (cells []*types.StreamCell, _ error) {
	if s.postOnly.Load() {
		return nil, nil
	}
	var page rawReply
	query := fmt.Sprintf("stream=%s&forward=true&sequence=%d&until=%d&max_bytes=%d", id, first, last, maxBytes) // an ID needs no escaping
	req := transport.Request{Method: "history by GET", Path: "v1/history", Query: query, Header: http.Header{"Accept": {Protobuf}}, Limit: serverReply}
	if err := s.send(ctx, req, &page); absent(err) || tooLarge(err) {
		return nil, nil
	} else if err != nil {
		refusal, ok := errors.AsType[*transport.Error](err)
		if !ok || refusal.Meaning == transport.Busy || refusal.Answer.Status == 0 || refusal.Answer.Status >= http.StatusInternalServerError {
			return nil, err
		}
		s.postOnly.Store(true)
		return nil, nil
	}
	for len(page) > 0 {
		cell, err := page.nextCell(id)
		if err != nil {
			return nil, nil // the cache may be at fault
		} else if cell != nil {
			cells = append(cells, cell)
		}
	}
	return cells, nil
}

// Page returns valid cells from the one that holds first toward the one that holds last,
// about maxBytes of them, and the unchecked path of the last entry in them.
func (s *Server) Page(ctx context.Context, id string, first, last uint64, maxBytes int, logSize uint64) (cells []*types.StreamCell, _ *serverv1.EntryPath, _ error) {
	req := serverv1.HistoryRequest{Stream: id, Sequence: first, Until: last, Forward: true, MaxBytes: uint32(min(maxBytes, MaxHistoryBytes)), LogSize: logSize}
	var page rawReply
	switch err := s.call(ctx, "history", &req, &page); {
	case tooLarge(err) && maxBytes >= 4:
		return s.Page(ctx, id, first, last, maxBytes/4, logSize)
	case absent(err):
		return nil, nil, pool.Missingf("%v", err)
	case err != nil:
		return nil, nil, err
	}
	var path *serverv1.EntryPath
	for len(page) > 0 {
		field, value, err := page.next()
		if err == nil && field == pathField {
			path = new(serverv1.EntryPath)
			err = path.Unmarshal(value)
		} else if err == nil && field == cellsField && len(value) > 0 {
			cells = append(cells, nil)
			cells[len(cells)-1], err = DecodeCell(id, value)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	if len(cells) == 0 || path == nil {
		return nil, nil, pool.Missingf("it has no page with a path from sequence %d of %s", first, id)
	}
	return cells, path, nil
}
