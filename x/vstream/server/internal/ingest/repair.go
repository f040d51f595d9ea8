package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/retry"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/walk"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// maxSalvageBytes is the largest SQLite file whose tables a server rebuilds unasked, since
// ingest and acks wait for that.
const maxSalvageBytes = 1 << 30

// Repairs is what [Ingester.RepairAll] did.
type Repairs struct {
	// Tables are those that SQLite found malformed, and that were rebuilt.
	Tables []string `json:"rebuilt_tables"`
	// Repaired and GivenUp count damaged blocks and cells, and the tree.
	Repaired int `json:"repaired"`
	GivenUp  int `json:"given_up"`
	// Left describes the damage that is still there.
	Left []string `json:"left"`
}

// RepairAll reads the whole archive, and fetches again whatever is damaged. With giveUp, what
// the sources deny becomes a gap. It needs only Archive, Reader and Logger.
func (in *Ingester) RepairAll(ctx context.Context, giveUp bool) (Repairs, error) {
	tables, err := in.Archive.Salvage(ctx)
	if err != nil {
		return Repairs{}, err
	}
	return in.scrub(ctx, tables, giveUp)
}

func (in *Ingester) scrub(ctx context.Context, rebuilt []string, giveUp bool) (Repairs, error) {
	done := Repairs{Tables: append([]string{}, rebuilt...), Left: []string{}}
	denied := map[uint64]error{}
	err := in.Archive.Scrub(ctx, func(damage *archive.Damage) error {
		r := repair{Ingester: in, giveUp: giveUp, denied: denied}
		switch err := r.at(ctx, damage.Site); {
		case err == nil && r.gaveUp:
			done.GivenUp++
		case err == nil:
			done.Repaired++
		case r.repeated:
		case errors.Is(err, archive.ErrDamaged) || isDenial(err):
			done.Left = append(done.Left, fmt.Sprintf("%v; it cannot be fetched again: %v", damage, err))
		default:
			return fmt.Errorf("%w; repairing that failed: %w", damage, err)
		}
		return nil
	})
	if err == nil && len(done.Left) == 0 {
		err = in.Archive.Update(ctx, (*archive.Tx).CountRepair)
	}
	return done, err
}

func isDenial(err error) bool {
	_, denied := errors.AsType[*pool.Denial](err)
	_, gap := errors.AsType[*walk.Gap](err)
	return denied || gap
}

// heal repairs the damage that this server's reads meet, whether or not it ingests.
func (in *Ingester) heal(ctx context.Context) {
	pauses := retry.Delays(time.Second, time.Minute)
	examined := map[archive.Site]bool{} // damage for which the file was checked already
	for pause := time.Hour; wait(ctx, pause, in.Archive.NewDamage()); {
		var failure error
		examine := false
		for _, damage := range in.Archive.Damage() {
			if err := (&repair{Ingester: in, denied: map[uint64]error{}}).at(ctx, damage.Site); err != nil {
				failure, examine, examined[damage.Site] = cmp.Or(failure, err), examine || !examined[damage.Site], true
			} else {
				in.Logger.Info("damage to the archive is repaired", "damage", damage)
			}
		}
		if examine {
			failure = cmp.Or(in.salvage(ctx), failure)
		}
		if len(in.Archive.Damage()) == 0 {
			pause = time.Hour
			pauses.Reset()
			clear(examined)
		} else if pause = pauses.NextBackOff(); failure != nil && ctx.Err() == nil {
			in.Logger.Warn(`cannot repair the archive, and will try again; see "archive repair --help"`, "error", failure)
		}
	}
}

// salvage repairs a small SQLite archive whose file is malformed.
func (in *Ingester) salvage(ctx context.Context) error {
	if bytes, err := in.Archive.Bytes(ctx); err != nil || bytes > maxSalvageBytes {
		return err
	}
	tables, err := in.Archive.Salvage(ctx)
	if err != nil || len(tables) == 0 {
		return err
	}
	in.Archive.Repaired(archive.Site{})
	done, err := in.scrub(ctx, tables, false)
	in.Logger.Warn("the archive's file was malformed, and tables were rebuilt", "tables", tables, "repaired", done.Repaired, "left", len(done.Left))
	return err
}

// repair is the work on one damaged place.
type repair struct {
	*Ingester
	giveUp bool
	denied map[uint64]error // why blocks could not be had, by position

	gaveUp   bool
	repeated bool // its block was denied before
}

var errUnplaced = fmt.Errorf("%w in a place that only reading all of it can find", archive.ErrDamaged)

func (r *repair) at(ctx context.Context, site archive.Site) (err error) {
	switch {
	case site.Tree:
		err = r.dropTree(ctx)
	case site == archive.Site{}:
		return errUnplaced
	case r.Archive.Check(ctx, site) == nil: // with another place, or by another server
	case site.Stream == "":
		if err = r.block(ctx, site.Position); err == nil {
			err = r.Archive.Check(ctx, site)
		}
	default:
		err = r.cell(ctx, site)
	}
	if err == nil {
		r.Archive.Repaired(site)
	}
	return err
}

func (r *repair) cell(ctx context.Context, site archive.Site) error {
	position, err := archive.Read(ctx, r.Archive, func(tx *archive.Tx) (uint64, error) { return tx.BlockOf(site) })
	if err == nil && position > 0 {
		err = r.block(ctx, position)
	}
	if err != nil || r.Archive.Check(ctx, site) == nil {
		return err
	}
	// It is held without its block.
	later, err := archive.Read(ctx, r.Archive, func(tx *archive.Tx) (*types.StreamCell, error) { return tx.CellAfter(site.Stream, site.Sequence) })
	if err != nil && !errors.Is(err, archive.ErrDamaged) {
		return err
	}
	cell, err := r.walkTo(ctx, site.Stream, site.Sequence, later)
	var sound []types.Stream
	if r.gaveUp = isDenial(err) && r.giveUp; err == nil {
		sound = append(sound, types.Stream{ID: site.Stream, Cell: cell})
		err = r.settleForks(ctx, sound)
	}
	if err != nil && !r.gaveUp {
		return err
	}
	err = r.Archive.Update(ctx, func(tx *archive.Tx) error {
		if err := tx.GiveUpCell(site); err != nil {
			return err
		}
		return tx.AddCells(sound...)
	})
	if err != nil {
		return err
	}
	return r.Archive.Check(ctx, site)
}

// block fetches the block of a journal entry, and writes it over the archive's.
func (r *repair) block(ctx context.Context, position uint64) error {
	if r.repeated = r.denied[position] != nil; r.repeated {
		return r.denied[position]
	}
	cell, err := r.journalCell(ctx, position)
	if err != nil {
		return err
	}
	var blocks []*journal.Block
	seeker := pool.Seeker{Patience: r.Reader.Config.Timeout, Peer: true}
	err = seeker.Seek(ctx, func() (err error) {
		blocks, err = r.fetch(ctx, []*types.StreamCell{cell}, r.Archive.State().Boundary)
		return err
	})
	switch {
	case isDenial(err) && r.giveUp:
		r.gaveUp = true
		return r.Archive.Update(ctx, func(tx *archive.Tx) error { return tx.GiveUpBlock(cell) })
	case isDenial(err):
		for sequence := cell.FirstSequence(); sequence <= cell.Sequence; sequence++ {
			r.denied[sequence] = err
		}
		return err
	case err != nil:
		return err
	}
	if err := r.settleForks(ctx, blocks[0].Cells); err != nil {
		return err
	}
	return r.Archive.Update(ctx, func(tx *archive.Tx) error { return tx.ReplaceBlock(blocks[0]) })
}

// journalCell returns the cell that holds a position: the archive's if that is sound, or
// else one that links to a later cell or to the proved head.
func (r *repair) journalCell(ctx context.Context, position uint64) (*types.StreamCell, error) {
	later, err := archive.Read(ctx, r.Archive, func(tx *archive.Tx) (*types.StreamCell, error) { return tx.SoundJournalCell(position) })
	if err != nil || journal.Holds(later, position) {
		return later, err
	}
	return r.walkTo(ctx, types.JournalID, position, later)
}

// walkTo fetches the cell that holds a stream's sequence, by its link to a later one or, if
// that is nil, to the proved head.
func (r *repair) walkTo(ctx context.Context, id string, sequence uint64, later *types.StreamCell) (*types.StreamCell, error) {
	if later == nil {
		proved, err := r.prove(ctx, id)
		if err != nil {
			return nil, err
		}
		later = proved.Cell(id)
	}
	if later.GetSequence() >= sequence {
		options := r.walkOptions()
		options.Patience = r.Reader.Config.Timeout
		history := walk.FromCell(options, types.Stream{ID: id, Cell: later})
		for stream, err := range wholeCells(id, history.Back(ctx, sequence-1)) {
			if err != nil || journal.Holds(stream.Cell, sequence) {
				return stream.Cell, err
			}
		}
	}
	return nil, fmt.Errorf("the sources have not reached sequence %d of %s", sequence, id)
}
