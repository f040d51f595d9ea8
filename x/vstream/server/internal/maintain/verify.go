package maintain

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/ingest"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Report is what [Verify] found.
type Report struct {
	Height  int64 `json:"height"` // of the last proof
	Streams int   `json:"streams"`
	Blocks  int   `json:"blocks"`
	// Cells link to a proved head. Unlinked ones are consistent, but lie below a gap that
	// the sources cannot bridge.
	Cells    int `json:"cells"`
	Unlinked int `json:"unlinked_cells"`
	Gaps     int `json:"gaps"`
	// Missing counts the journal entries whose blocks the archive lacks.
	Missing uint64 `json:"missing_entries"`
	// Hashes counts those of the log's tree.
	Hashes int `json:"tree_hashes"`
}

type verifier struct {
	Report
	tx     *archive.Tx
	reader *reader.Reader
}

// Verify links every cell of the archive to its stream's proved head, and checks every
// block against the journal, and the tree against both that and the log's proved head.
// What is wrong is a [client.ErrVerification].
func Verify(ctx context.Context, a *archive.Archive, config client.Config) (Report, error) {
	r, err := reader.New(ingest.ReaderConfig(config))
	if err != nil {
		return Report{}, err
	}
	defer r.Close()
	if err := r.Connect(ctx); err != nil {
		return Report{}, err
	}
	v := verifier{reader: r}
	err = a.View(ctx, func(tx *archive.Tx) error {
		v.tx = tx
		if err := tx.AllowPauses(); err != nil {
			return err
		}
		for last := ""; ; {
			var ids []string
			for len(ids) < types.MaxQueryCells {
				id, err := tx.NextStream(last)
				if err != nil {
					return err
				} else if id == "" {
					break
				}
				ids, last = append(ids, id), id
			}
			if len(ids) == 0 {
				if err := v.blocks(); err != nil {
					return err
				}
				return v.tree(ctx)
			}
			snapshot, err := v.prove(ctx, ids...)
			if err != nil {
				return err
			}
			v.Height = snapshot.Height
			for _, id := range ids {
				if err := v.stream(ctx, id, snapshot); err != nil {
					return err
				}
			}
		}
	})
	if errors.Is(err, archive.ErrDamaged) {
		err = wrongf("%w", err)
	}
	return v.Report, err
}

func (v *verifier) prove(ctx context.Context, ids ...string) (*reader.State, error) {
	return v.reader.Head(ctx, reader.HeadRead{IDs: ids, Patience: v.reader.Config.Timeout})
}

func wrongf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", client.ErrVerification, fmt.Errorf(format, args...))
}

func (v *verifier) stream(ctx context.Context, id string, snapshot *reader.State) error {
	v.Streams++
	head := snapshot.Cell(id)
	var newer *types.StreamCell // the cell that was checked last
	trusted := head             // the oldest cell that is known to be the chain's
	err := v.tx.EachCell(id, func(stream types.Stream) (err error) {
		cell := stream.Cell
		if err := cell.Validate(); err != nil {
			return wrongf("the archive's cell of %s at sequence %d: %w", id, cell.Sequence, err)
		}
		if cell.Sequence > head.GetSequence() {
			if !cell.Time.Before(snapshot.Header.Time) {
				return fmt.Errorf("%w: the sources are at height %d, behind the archive", client.ErrUnavailable, snapshot.Height)
			}
			return wrongf("the archive has sequence %d of %s, and the chain has only %d entries", cell.Sequence, id, head.GetSequence())
		}
		adjacent := newer != nil && newer.Prior.GetSequence() == cell.Sequence
		if newer != nil && !adjacent {
			v.Gaps++
		}
		if adjacent && (newer.Prior.Stream != id || !bytes.Equal(newer.Prior.Digest, cell.Digest)) {
			return wrongf("in the archive, sequence %d of %s does not lead to the next", cell.Sequence, id)
		}
		if newer = cell; trusted != nil {
			trusted, err = v.link(ctx, id, trusted, cell)
		}
		if trusted == nil {
			v.Unlinked++
		} else {
			v.Cells++
		}
		return err
	})
	if err != nil || newer.Prior == nil {
		return err
	}
	// What came before the oldest cell is a fork's parent, or pruned, or a gap.
	prior := newer.Prior
	held, err := v.tx.Cell(prior.Stream, prior.Sequence)
	if err != nil {
		return err
	}
	if held != nil {
		if digest, _ := journal.DigestAt(held, prior.Sequence); digest != newer.PriorDigest() {
			return wrongf("in the archive, %s does not branch from sequence %d of %s", id, prior.Sequence, prior.Stream)
		}
		return nil
	}
	pruned, err := v.tx.PrunedThrough(prior.Stream)
	if pruned < prior.Sequence {
		v.Gaps++
	}
	return err
}

// link compares a cell with a trusted one at or after it, fetching any that lie between.
// It returns the cell if it is genuine, and nil if those cannot be had.
func (v *verifier) link(ctx context.Context, id string, trusted, cell *types.StreamCell) (*types.StreamCell, error) {
	if trusted.Prior.GetSequence() > cell.Sequence {
		history := walk.FromLink(v.reader.WalkOptions(v.reader.Config.Timeout), source.LinkBefore(trusted))
		for stream, err := range history.Back(ctx, cell.Sequence) {
			if _, gap := errors.AsType[*walk.Gap](err); gap {
				return nil, nil
			} else if err != nil {
				return nil, err
			}
			trusted = stream.Cell
		}
	}
	digest := trusted.PriorDigest()
	if cell.Sequence >= trusted.FirstSequence() {
		digest, _ = journal.DigestAt(trusted, cell.Sequence)
	}
	if digest != types.Digest(cell.Digest) {
		return nil, wrongf("the archive gives sequence %d of %s the digest %x, but the proved history has %s", cell.Sequence, id, cell.Digest, digest)
	}
	return cell, nil
}

func (v *verifier) blocks() (err error) {
	if v.Missing, _, err = v.tx.Lacking(); err != nil {
		return err
	}
	return eachBlock(v.tx, func(block *archive.Block) error {
		v.Blocks++
		if err := block.Check(); err != nil {
			return wrongf("the archive's block %d: %w", block.Height(), err)
		}
		journal, err := v.tx.Cell(types.JournalID, block.Position())
		if err == nil && !bytes.Equal(journal.GetDigest(), block.Journal.Digest) {
			return wrongf("the archive's block %d is not the one in its journal", block.Height())
		}
		return err
	})
}
