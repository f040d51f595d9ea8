package api

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	// maxJSONBlockBytes bounds a block that is decoded whole, to be written as JSON.
	maxJSONBlockBytes = 4 << 20
	blocksField       = 1 // of a BlocksResponse
	cellsField        = 3 // of a Block
	cellFraming       = 16
)

// encoded is an answer that is protobuf already.
type encoded []byte

func (e encoded) Size() int                { return len(e) }
func (e encoded) Marshal() ([]byte, error) { return e, nil }

// Blocks implements [serverv1.ArchiveServer]. Only JSON needs it: see [Service.encodedBlocks].
func (s *Service) Blocks(ctx context.Context, req *serverv1.BlocksRequest) (*serverv1.BlocksResponse, error) {
	answer, err := s.encodedBlocks(ctx, req)
	if err != nil {
		return nil, err
	} else if len(answer) > maxJSONBlockBytes {
		return nil, status.Errorf(codes.OutOfRange, "that block has %d bytes, and the limit for JSON is %d; ask with Accept: %s", len(answer), maxJSONBlockBytes, source.Protobuf)
	}
	res := new(serverv1.BlocksResponse)
	return res, res.Unmarshal(answer)
}

// encodedBlocks returns a BlocksResponse. It never holds a huge block decoded, which can take twelve times its bytes.
func (s *Service) encodedBlocks(ctx context.Context, req *serverv1.BlocksRequest) (encoded, error) {
	if req.Limit > source.MaxPageBlocks {
		return nil, invalidf("limit: %d is above %d", req.Limit, source.MaxPageBlocks)
	}
	var page archive.Page
	var reading context.Context
	err := s.find(ctx, fmt.Sprint("the block after the journal's entry ", req.After), func() (_ bool, err error) {
		if reading, err = s.enter(ctx); err != nil {
			return false, err
		}
		page, err = s.Archive.CheckedBlocks(reading, archive.Query{After: req.After, MaxBlocks: int(req.Limit), Outlines: true})
		return len(page.Blocks) > 0, s.readFailure(ctx, err)
	})
	if err != nil {
		return nil, err
	} else if archive.IsOutline(page.Blocks[0]) {
		return s.encodeOutline(reading, page.Blocks[0])
	}
	var res serverv1.BlocksResponse
	for _, block := range page.Blocks {
		res.Blocks = append(res.Blocks, block.Proto())
	}
	return res.Marshal()
}

func (s *Service) encodeOutline(ctx context.Context, outline *archive.Block) (encoded, error) {
	leaves := slices.Concat(outline.Leaves...)
	slices.SortStableFunc(leaves, func(a, b types.JournalLeaf) int { return strings.Compare(a.ID, b.ID) })
	leaves = slices.CompactFunc(leaves, func(a, b types.JournalLeaf) bool { return a.ID == b.ID })
	head, err := new(outline.Proto()).Marshal()
	if err != nil {
		return nil, s.readFailure(ctx, err)
	}
	size, err := s.Archive.StoredBytes(ctx, outline)
	if err != nil {
		return nil, s.readFailure(ctx, err)
	}
	size += len(head) + cellFraming*(len(leaves)+1)
	release, err := s.Lanes.unread.reserve(ctx, size)
	if err != nil {
		return nil, err
	}
	defer release()

	buffer := append(make([]byte, cellFraming, size), head...) // with room in front for the block's own framing
	pieces, err := s.Archive.Split(ctx, &archive.Block{Journal: outline.Journal, Leaves: [][]types.JournalLeaf{leaves}})
	for i := 0; i < len(pieces) && err == nil; i++ {
		var cells []types.Stream
		if cells, err = s.Archive.WholeCells(ctx, outline, leaves[pieces[i].From:pieces[i].To]); err == nil && len(cells) < pieces[i].To-pieces[i].From {
			err = archive.ErrRemoved
		}
		for j := 0; j < len(cells) && err == nil; j++ {
			var cell []byte
			cell, err = cells[j].Marshal()
			buffer = protowire.AppendBytes(protowire.AppendTag(buffer, cellsField, protowire.BytesType), cell)
		}
	}
	framing := protowire.AppendVarint(protowire.AppendTag(nil, blocksField, protowire.BytesType), uint64(len(buffer)-cellFraming))
	buffer = buffer[cellFraming-len(framing):]
	copy(buffer, framing)
	return buffer, s.readFailure(ctx, err)
}
