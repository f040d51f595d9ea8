// Package maintain exports, imports, verifies and repairs an archive, while servers go on using it.
//
// An export is the line "vstream archive 2" and then records: a byte for the kind, a
// length as a varint, and so many bytes. The first is the state and the second the tree's
// edges. Then come the blocks in order, and the cells that are held without their blocks.
// The last is the SHA-256 of all that came before it. Version 1 lacks the edges, and is
// still written for an archive without a log.
package maintain

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"io"

	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	exportName  = "vstream archive "
	withoutTree = "1\n"
	withTree    = "2\n"

	recordState = 's' // serverv1.StatusResponse
	recordEdges = 't' // see encodeEdges
	recordBlock = 'b' // serverv1.Block
	recordCell  = 'c' // types.Stream
	recordEnd   = 'e'
)

// Counts says what was exported or imported.
type Counts struct {
	Blocks int `json:"blocks"`
	Cells  int `json:"cells"` // in those blocks, and on their own
}

// Export writes the archive's history as of one moment.
func Export(ctx context.Context, a *archive.Archive, out io.Writer) (counts Counts, err error) {
	sum, buffered := sha256.New(), bufio.NewWriter(out)
	w := io.MultiWriter(buffered, sum)
	record := func(kind byte, body []byte) error {
		_, err := w.Write(append(binary.AppendUvarint([]byte{kind}, uint64(len(body))), body...))
		return err
	}
	message := func(kind byte, m interface{ Marshal() ([]byte, error) }) error {
		body, err := m.Marshal()
		if err != nil {
			return err
		}
		return record(kind, body)
	}
	err = a.View(ctx, func(tx *archive.Tx) error {
		if err := tx.AllowPauses(); err != nil {
			return err
		}
		state, err := tx.State()
		if err != nil {
			return err
		}
		version := withTree
		if state.LogFirst == 0 {
			version = withoutTree
		}
		if _, err := io.WriteString(w, exportName+version); err != nil {
			return err
		}
		if err := message(recordState, &serverv1.StatusResponse{ChainId: state.ChainID, JournalSequence: state.Position}); err != nil {
			return err
		}
		if version == withTree {
			edges, err := tx.Edges()
			if err == nil {
				err = record(recordEdges, encodeEdges(state.LogFirst, edges))
			}
			if err != nil {
				return err
			}
		}
		err = eachBlock(tx, func(block *archive.Block) error {
			counts.Blocks, counts.Cells = counts.Blocks+1, counts.Cells+len(block.Cells)
			return message(recordBlock, new(block.Proto()))
		})
		if err != nil {
			return err
		}
		return tx.EachLooseCell(func(stream types.Stream) error {
			counts.Cells++
			return message(recordCell, &stream)
		})
	})
	if err == nil {
		err = record(recordEnd, sum.Sum(nil))
	}
	if err != nil {
		return counts, err
	}
	return counts, buffered.Flush()
}

// eachBlock visits every block that is held, in order.
func eachBlock(tx *archive.Tx, visit func(*archive.Block) error) error {
	for after := uint64(0); ; {
		page, err := tx.Blocks(archive.Query{After: after})
		if err != nil {
			return err
		}
		for _, block := range page.Blocks {
			if err := visit(block); err != nil {
				return err
			}
		}
		if after = page.Position; page.Missing != nil {
			after = page.Missing.Last
		}
		if after >= page.State.Position {
			return nil
		}
	}
}
