package api

import (
	"cmp"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	cacheForGood = "public, max-age=2592000, immutable"
	// defaultPageBytes is that of a HistoryRequest.
	defaultPageBytes = 1 << 20
)

// final reports whether an answer is a page of history that can no longer change: its
// start is named, and the request ended it, not the archive's end or a gap.
func final(request, response any) bool {
	req, ok := request.(*serverv1.HistoryRequest)
	if !ok || req.Sequence == 0 {
		return false
	}
	res, size := response.(*serverv1.HistoryResponse), 0
	for _, cell := range res.Cells {
		size += len(cell)
	}
	var last types.StreamCell
	switch {
	case last.Unmarshal(res.Cells[len(res.Cells)-1]) != nil, req.LogSize > 0 && res.Path == nil:
		return false
	case size >= int(cmp.Or(req.MaxBytes, defaultPageBytes)), len(res.Cells) == int(cmp.Or(req.Limit, source.MaxPageCells)):
		return true
	case req.Forward:
		return 0 < req.Until && req.Until <= last.Sequence
	}
	return last.FirstSequence() <= max(req.Until, 1)
}
