package source

import (
	"context"
	"fmt"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// firstPageBytes keeps the first page of history small, for readers that stop early.
const firstPageBytes = 32 << 10

// Older implements [Source].
func (s *Server) Older(ctx context.Context, link Link, after uint64, readAhead int) iter.Seq2[*types.StreamCell, error] {
	return func(yield func(*types.StreamCell, error) bool) {
		largest := uint32(min(max(readAhead, 1), MaxHistoryBytes))
		req := serverv1.HistoryRequest{Stream: link.Stream, Sequence: link.Sequence, Until: after + 1, MaxBytes: min(firstPageBytes, largest)}
		for {
			var page rawReply
			err := s.insist(0, func() error { return s.call(ctx, "history", &req, &page) })
			if tooLarge(err) && req.MaxBytes > 1 {
				largest = req.MaxBytes / 4
				req.MaxBytes = max(largest, 1)
				continue
			} else if err != nil {
				yield(nil, err)
				return
			}
			for first := true; first || len(page) > 0; first = false {
				cell, err := page.nextCell(link.Stream)
				if err == nil && !journal.Holds(cell, req.Sequence) {
					err = pool.Missingf("it did not send sequence %d of %s", req.Sequence, link.Stream)
				}
				if err != nil {
					yield(nil, err)
					return
				}
				if req.Sequence = cell.Prior.GetSequence(); !yield(cell, nil) || req.Sequence <= after || cell.Prior.Stream != link.Stream {
					return
				}
			}
			req.MaxBytes = max(min(8*req.MaxBytes, largest), 1)
		}
	}
}

// The fields of a HistoryResponse.
const (
	cellsField = 1
	pathField  = 2
)

// next takes the first field off a reply, and returns its value if that is bytes. Taking
// one at a time keeps a page of countless tiny cells from filling memory.
func (r *rawReply) next() (field protowire.Number, value []byte, _ error) {
	field, kind, n := protowire.ConsumeField(*r)
	if n < 0 {
		return 0, nil, fmt.Errorf("the reply to history is malformed: %w", protowire.ParseError(n))
	}
	if kind == protowire.BytesType {
		_, _, tag := protowire.ConsumeTag(*r)
		value, _ = protowire.ConsumeBytes((*r)[tag:])
	}
	*r = (*r)[n:]
	return field, value, nil
}

// nextCell decodes the first cell of a HistoryResponse, or nil if there is none.
func (r *rawReply) nextCell(id string) (*types.StreamCell, error) {
	for len(*r) > 0 {
		if field, value, err := r.next(); err != nil {
			return nil, err
		} else if field == cellsField {
			return DecodeCell(id, value)
		}
	}
	return nil, nil
}

// Locate implements [Source].
func (s *Server) Locate(ctx context.Context, id string, sequence uint64) (int64, error) {
	for cell, err := range s.Older(ctx, Link{Stream: id, Sequence: sequence}, sequence-1, 0) {
		return cell.GetHeight(), err
	}
	return 0, pool.Missingf("it does not have sequence %d of %s", sequence, id)
}

// BlocksAfter returns up to limit unchecked blocks, from the one with the journal's entry after a sequence.
func (s *Server) BlocksAfter(ctx context.Context, after uint64, limit int) ([]serverv1.Block, error) {
	var res serverv1.BlocksResponse
	err := s.insist(0, func() error {
		return s.call(ctx, "blocks", &serverv1.BlocksRequest{After: after, Limit: uint32(limit)}, &res)
	})
	if tooLarge(err) && limit > 1 {
		return s.BlocksAfter(ctx, after, limit/2)
	}
	return res.Blocks, err
}

// Blocks implements [Source].
func (s *Server) Blocks(ctx context.Context, cells []*types.StreamCell) (blocks []*journal.Block, _ error) {
	messages, err := s.BlocksAfter(ctx, cells[0].FirstSequence()-1, len(cells))
	if err != nil {
		return nil, err
	}
	for i, message := range messages {
		if i == len(cells) || message.Journal.GetSequence() != cells[i].Sequence || len(message.Flushes) != len(cells[i].Values) {
			break
		}
		message.Journal = cells[i]
		block, err := checked(journal.BlockFromProto(message))
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, block)
	}
	if len(blocks) == 0 {
		return nil, fmt.Errorf("it sent another block than that of the journal's entry %d", cells[0].Sequence)
	}
	return blocks, nil
}
