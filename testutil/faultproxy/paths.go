package faultproxy

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// Lies in the paths that a stream server sends. Method limits them to /v1/path, /v1/history or
// /v1/ancestry, Stream to one stream's paths, and From and To to entries of those blocks.
// One that needs a genuine path does not fire where the server has none.
const (
	// ChangeLeafPath changes the first hash above the stream's leaf, or adds one to an only leaf.
	ChangeLeafPath Name = "change-leaf-path"
	// ChangeLogPath does so above the journal's digest.
	ChangeLogPath Name = "change-log-path"
	// ChangeJournalSequence names the journal's entry before, or for its first entry the second.
	ChangeJournalSequence Name = "change-journal-sequence"
	// ChangePathTime makes the entry Millis older, by default an hour.
	ChangePathTime Name = "change-path-time"
	// OtherLogSize gives the entry's genuine path in a log of one leaf less, or else of one more.
	OtherLogSize Name = "other-log-size"
	// OtherPublisher gives the genuine path of the same sequence in the stream Other, by
	// default the journal. If Consistent, it names the stream that was asked for.
	OtherPublisher Name = "other-publisher"
	// EarlierPath gives the genuine path of the entry Index+1 before. If Consistent, it names
	// the sequence that was asked for.
	EarlierPath Name = "earlier-path"
	// LaterPath does so with the entry Index+1 after.
	LaterPath Name = "later-path"
)

// Lies about an ancestry's first branch. Stream limits them to requests for that stream.
const (
	// OtherParent names the stream Other, by default the journal, as the parent, with its genuine path.
	OtherParent Name = "other-parent"
	// ShiftBranch moves the inherited entry one back. If Consistent, it moves both entries
	// one on instead, so that they are still neighbors.
	ShiftBranch Name = "shift-branch"
	// InventBranch says that a stream inherited from Other the entry that it published itself.
	// The paths are genuine, and agree if Other published the same values in the same blocks.
	InventBranch Name = "invent-branch"
)

// Faults of a stream server's proof of the log.
const (
	// ChangeLog changes the last peak of the log's head.
	ChangeLog Name = "change-log"
	// DenyLog says that the chain has no log, and keeps the proof that it has one.
	DenyLog Name = "deny-log"
	// WithholdLog leaves the proof out.
	WithholdLog Name = "withhold-log"
	// NoPaths answers as a server of the first release, which knows neither log nor paths.
	NoPaths Name = "no-paths"
	// PostOnly answers a GET for history with HTTP 405, so that readers ask for pages with their paths.
	PostOnly Name = "post-only"
)

const (
	routeProofs   = "/v1/proofs"
	routeHistory  = "/v1/history"
	routePath     = "/v1/path"
	routeAncestry = "/v1/ancestry"
)

var pathFaults = []Name{
	ChangeLeafPath, ChangeLogPath, ChangeJournalSequence, ChangePathTime, OtherLogSize, OtherPublisher, EarlierPath, LaterPath,
	OtherParent, ShiftBranch, InventBranch, ChangeLog, DenyLog, WithholdLog, NoPaths, PostOnly,
}

// hidePaths reports whether it has answered a request for paths as an unknown route.
func (p *Proxy) hidePaths(w http.ResponseWriter, r *http.Request, c *call) bool {
	hidden := (c.Method == routePath || c.Method == routeAncestry) && p.strike(NoPaths, c) != nil
	if hidden {
		http.NotFound(w, r)
	}
	return hidden
}

func (e archiveEditor) editLog(height int64, res *serverv1.ProofsResponse) error {
	c := &call{Method: routeProofs, height: height}
	switch {
	case res.Log == nil:
	case e.proxy.strike(NoPaths, c) != nil || e.proxy.strike(WithholdLog, c) != nil:
		res.Log = nil
	case len(res.Log.Value) == 0:
	case e.proxy.strike(DenyLog, c) != nil:
		res.Log.Value = nil
	default:
		head, err := types.DecodeLogHead(res.Log.Value)
		if err == nil && len(head.Peaks) > 0 && e.proxy.strike(ChangeLog, c) != nil {
			head.Peaks[len(head.Peaks)-1][0] ^= 1
			res.Log.Value, err = head.Marshal()
		}
		return err
	}
	return nil
}

// pathEditor tells the lies about the paths of one reply.
type pathEditor struct {
	archiveEditor
	route   string
	logSize uint64
}

func (e archiveEditor) path(req *serverv1.PathRequest, res *serverv1.PathResponse) error {
	if res.Path != nil {
		pathEditor{e, routePath, req.LogSize}.edit(res.Path)
	}
	return nil
}

func (e archiveEditor) editPagePath(req *serverv1.HistoryRequest, res *serverv1.HistoryResponse) {
	switch {
	case res.Path == nil:
	case e.proxy.strike(NoPaths, &call{Method: routeHistory}) != nil:
		res.Path = nil
	default:
		pathEditor{e, routeHistory, req.LogSize}.edit(res.Path)
	}
}

func (e archiveEditor) ancestry(req *serverv1.AncestryRequest, res *serverv1.AncestryResponse) error {
	paths := pathEditor{e, routeAncestry, req.LogSize}
	for _, name := range []Name{OtherParent, ShiftBranch, InventBranch} {
		if f := e.proxy.active(name, &call{Method: routeAncestry}); f != nil && f.coversStream(req.Stream) {
			if first, inherited := paths.falseBranch(f, req, res.Branches); first != nil && inherited != nil && e.proxy.fire(f) {
				res.Branches = []serverv1.Branch{{First: *first, Inherited: *inherited}}
			}
		}
	}
	for i := range res.Branches {
		paths.edit(&res.Branches[i].First)
		paths.edit(&res.Branches[i].Inherited)
	}
	return nil
}

func (e pathEditor) falseBranch(f *activeFault, req *serverv1.AncestryRequest, branches []serverv1.Branch) (first, inherited *serverv1.EntryPath) {
	other := cmp.Or(f.Other, types.JournalID)
	if f.Name == InventBranch && len(branches) == 0 {
		return e.genuine(req.Stream, req.Sequence+1), e.genuine(other, req.Sequence)
	} else if f.Name == InventBranch || len(branches) == 0 {
		return nil, nil
	}
	first, inherited = &branches[0].First, &branches[0].Inherited
	switch {
	case f.Name == OtherParent:
		return first, e.genuine(other, inherited.Sequence)
	case f.Consistent:
		return e.genuine(first.Stream, first.Sequence+1), e.genuine(inherited.Stream, inherited.Sequence+1)
	}
	return first, e.genuine(inherited.Stream, inherited.Sequence-1)
}

// genuine returns the server's path of exactly this entry, or nil.
func (e pathEditor) genuine(id string, sequence uint64) *serverv1.EntryPath {
	var res serverv1.PathResponse
	if e.call(routePath, &serverv1.PathRequest{Stream: id, Sequence: sequence, LogSize: e.logSize}, &res) != nil || res.Path == nil || res.Path.Sequence != sequence {
		return nil
	}
	return res.Path
}

func (e pathEditor) edit(path *serverv1.EntryPath) {
	for _, name := range pathFaults {
		f := e.proxy.active(name, &call{Method: e.route})
		if f == nil || !f.coversStream(path.Stream) || !f.coversHeight(path.Height) {
			continue
		}
		if lie := e.falsePath(f, *path); lie != nil && e.proxy.fire(f) {
			if f.Consistent {
				lie.Stream, lie.Sequence = path.Stream, path.Sequence
			}
			*path = *lie
		}
	}
}

// falsePath returns what a fault puts in place of a path, or nil.
func (e pathEditor) falsePath(f *activeFault, path serverv1.EntryPath) *serverv1.EntryPath {
	switch f.Name {
	case ChangeLeafPath:
		path.LeafPath = changeFirst(path.LeafPath, 1+sha256.Size)
	case ChangeLogPath:
		path.LogPath = changeFirst(path.LogPath, sha256.Size)
	case ChangeJournalSequence:
		path.JournalSequence = cmp.Or(path.JournalSequence-1, 2)
	case ChangePathTime:
		path.UnixNano -= int64(cmp.Or(time.Duration(f.Millis)*time.Millisecond, time.Hour))
	case OtherLogSize:
		smaller, larger := e, e
		smaller.logSize--
		larger.logSize++
		return cmp.Or(smaller.genuine(path.Stream, path.Sequence), larger.genuine(path.Stream, path.Sequence))
	case OtherPublisher:
		if other := cmp.Or(f.Other, types.JournalID); other != path.Stream {
			return e.genuine(other, path.Sequence)
		}
		return nil
	case EarlierPath:
		return e.genuine(path.Stream, path.Sequence-uint64(f.Index)-1)
	case LaterPath:
		return e.genuine(path.Stream, path.Sequence+uint64(f.Index)+1)
	default:
		return nil
	}
	return &path
}

// changeFirst returns a copy with another hash in the first step, or a step of zeros if there is none.
func changeFirst(steps [][]byte, stepBytes int) [][]byte {
	first := make([]byte, stepBytes)
	if len(steps) == 0 {
		return [][]byte{first}
	}
	copy(first, steps[0])
	first[stepBytes-1] ^= 1
	return append([][]byte{first}, steps[1:]...)
}
