package archive

import (
	"cmp"
	"database/sql"
	"errors"
	"math"
	"slices"

	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	// flushCacheBytes bounds the hashed flushes that are kept for the next path.
	flushCacheBytes = 64 << 20
	// maxProverBytes is how much of cells and flushes a [Prover] reads before it stops
	// short. It always gets to try one path, or one branch.
	maxProverBytes = 64 << 20
	// maxCandidates is how many cells the search for a later entry with a path may read.
	maxCandidates = 8
	// maxAncestryBytes ends an ancestry early.
	maxAncestryBytes = 3 << 20
)

// Prover makes paths to the root of the log of one size, for one request. A nil path
// means that the archive has none.
type Prover struct {
	tx          *Tx
	first, size uint64     // of the log; the size is 0 if the archive does not reach it
	spent       int        // bytes read
	last        placedCell // the cell that was read last, which an ancestry needs twice
}

// Prover returns a prover that lasts as long as the transaction.
func (tx *Tx) Prover(logSize uint64) (*Prover, error) {
	state, err := tx.State()
	if !state.ReachesLog(logSize) {
		logSize = 0
	}
	return &Prover{tx: tx, first: state.LogFirst, size: logSize}, err
}

func (p *Prover) inLog(position uint64) bool { return position >= p.first && position-p.first < p.size }

func (p *Prover) path(cell placedCell, sequence uint64) (*serverv1.EntryPath, error) {
	path, err := p.toJournal(cell, sequence)
	if path == nil {
		return nil, err
	}
	if complete, err := p.toRoot(path); complete == 0 {
		return nil, err
	}
	return path, nil
}

// Nearest returns the path of an entry, or else of the nearest later one that it finds.
func (p *Prover) Nearest(id string, sequence uint64) (*serverv1.EntryPath, error) {
	for tried := 0; tried < maxCandidates && p.spent < maxProverBytes; tried++ {
		cell, err := p.cellFrom(id, sequence)
		if err != nil || cell.StreamCell == nil {
			return nil, err
		}
		// The log may begin between two flushes of a block, and then it has only the last.
		asked := max(sequence, cell.FirstSequence())
		for _, sequence := range slices.Compact([]uint64{asked, max(asked, p.lastFlushOf(cell))}) {
			if path, err := p.path(cell, sequence); path != nil || err != nil {
				return path, err
			}
		}
		if sequence, err = p.skipPathless(id, cell.Sequence); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// lastFlushOf returns a cell's first sequence in its last flush, or 0 if that is not known.
func (p *Prover) lastFlushOf(cell placedCell) uint64 {
	if cell.id == types.JournalID {
		return cell.Sequence
	}
	path, _ := p.toJournal(cell, cell.Sequence) // an error shows in the attempt before
	return path.GetFirstSequence()
}

// skipPathless returns where a run of entries without paths ends. It doubles its stride
// and then halves it, so it may pass over a few that have one amid many that do not.
func (p *Prover) skipPathless(id string, pathless uint64) (uint64, error) {
	for stride, growing := uint64(1), true; stride > 0; {
		lacks, err := p.lacksPath(id, pathless+stride)
		if err != nil {
			return 0, err
		}
		if lacks {
			pathless += stride
		}
		if growing = growing && lacks; growing {
			stride *= 2
		} else {
			stride /= 2
		}
	}
	return pathless + 1, nil
}

// fromSequence is SQL for the cell that holds a stream's sequence, or else for the next.
const fromSequence = ` FROM cells WHERE stream = ? AND sequence >= ?
	AND first_sequence >= (SELECT COALESCE(MAX(first_sequence), 0) FROM cells WHERE stream = ? AND first_sequence <= ?)
	ORDER BY first_sequence LIMIT 1`

func (p *Prover) scanFrom(id string, sequence uint64, columns string, into ...any) (bool, error) {
	stmt, err := p.tx.statement("SELECT " + columns + fromSequence)
	if err != nil || sequence > math.MaxInt64 || p.size == 0 {
		return false, err
	}
	return found(stmt.QueryRowContext(p.tx.ctx, id, sequence, id, sequence).Scan(into...))
}

// positionColumn is the journal entry that decides whether a stream's cell has a path.
func positionColumn(id string) string {
	if id == types.JournalID {
		return "sequence"
	}
	return "block + 0"
}

// lacksPath reports, without reading it, whether the cell from a sequence on has no path
// though later ones may.
func (p *Prover) lacksPath(id string, sequence uint64) (bool, error) {
	var position uint64
	if ok, err := p.scanFrom(id, sequence, positionColumn(id), &position); !ok || !p.inLog(position) {
		return ok && position < p.first, err
	}
	complete, err := p.toRoot(&serverv1.EntryPath{JournalSequence: position})
	return complete == 0, err
}

// cellFrom returns the cell that holds a sequence, or else the next. There may be neither.
func (p *Prover) cellFrom(id string, sequence uint64) (placedCell, error) {
	if p.last.id == id && journal.Holds(p.last.StreamCell, sequence) {
		return p.last, nil
	}
	cell, row := placedCell{id: id}, cellRow{}
	ok, err := p.scanFrom(id, sequence, "block, first_sequence, sequence, cell", &cell.block, &row.first, &row.last, &row.raw)
	if ok {
		cell.StreamCell, err = checkRow(id, row.first, row.last, row.raw)
	}
	if cell.StreamCell == nil {
		return placedCell{}, err
	}
	p.spent, p.last = p.spent+cell.Size(), cell
	return cell, nil
}

// toJournal returns an entry's path as far as the journal, if it is in the log.
func (p *Prover) toJournal(cell placedCell, sequence uint64) (_ *serverv1.EntryPath, err error) {
	block := new(Block)
	if cell.id != types.JournalID {
		if cell.block < p.first || !journal.Holds(cell.StreamCell, sequence) {
			return nil, nil
		}
		if block, err = p.flushes(cell.block); err != nil {
			return nil, err
		}
	}
	if path := block.Path(cell.id, cell.StreamCell, sequence); path != nil && p.inLog(path.JournalSequence) {
		return path, nil
	}
	return nil, nil
}

// flushes returns a block without its cells, and with its leaves hashed.
func (p *Prover) flushes(position uint64) (*Block, error) {
	cache := p.tx.archive.flushes
	if block, ok := cache.Get(position); ok {
		return block, nil
	}
	stmt, err := p.tx.statement("SELECT journal, leaves FROM blocks WHERE sequence = ?")
	if err != nil {
		return nil, err
	}
	message := serverv1.Block{Journal: new(types.StreamCell)}
	err = stmt.QueryRowContext(p.tx.ctx, position).Scan(decoded{message.Journal}, decoded{&message})
	if errors.Is(err, sql.ErrNoRows) || errors.Is(err, ErrDamaged) {
		return nil, damagef(Site{Position: position}, "the block of the journal's entry %d cannot be read", position)
	} else if err != nil {
		return nil, err
	}
	block, size := journal.BlockFromProto(message), message.Size()
	if err := cmp.Or(block.Journal.Validate(), block.CheckLeaves()); err != nil {
		return nil, damagef(Site{Position: position}, "the block of the journal's entry %d: %w", position, err)
	}
	p.spent += size
	return cache.Add(position, block, 2*size+block.HashLeaves()), nil
}

// toRoot fills in the log's part of paths, and returns how many of the first it could.
func (p *Prover) toRoot(paths ...*serverv1.EntryPath) (int, error) {
	var wanted []Subtree
	for _, path := range paths {
		for _, s := range auditSpans(path.JournalSequence-p.first, p.size) {
			wanted = append(wanted, s.peaks()...)
		}
	}
	held, err := p.tx.hashes(wanted)
	if err != nil {
		return 0, err
	}
	for i, path := range paths {
		for _, s := range auditSpans(path.JournalSequence-p.first, p.size) {
			root := held.root(s)
			if root == nil {
				return i, nil
			}
			path.LogPath = append(path.LogPath, root)
		}
	}
	return len(paths), nil
}

// Page cuts a run of a stream's cells, oldest first, after the last whose block is held
// and in the log, and returns the path of its last entry. Without one it cuts nothing.
func (p *Prover) Page(id string, cells []serverv1.RawCell) ([]serverv1.RawCell, *serverv1.EntryPath, error) {
	var oldest, newest types.StreamCell
	if err := cmp.Or(oldest.Unmarshal(cells[0]), newest.Unmarshal(cells[len(cells)-1])); err != nil || p.size == 0 {
		return cells, nil, err
	}
	var last uint64
	_, err := found(p.tx.queryRow("SELECT sequence FROM cells WHERE stream = ? AND first_sequence BETWEEN ? AND ? AND "+positionColumn(id)+
		" BETWEEN ? AND ? ORDER BY first_sequence DESC LIMIT 1", id, oldest.FirstSequence(), newest.Sequence, p.first, p.first+p.size-1).Scan(&last))
	if err != nil || last == 0 {
		return cells, nil, err
	}
	cell, err := p.cellFrom(id, last)
	if err != nil {
		return nil, nil, err
	}
	path, err := p.path(cell, last)
	if path == nil {
		return cells, nil, err
	}
	for err == nil && len(cells) > 1 && newest.Sequence > last {
		cells, newest = cells[:len(cells)-1], types.StreamCell{}
		err = newest.Unmarshal(cells[len(cells)-1])
	}
	return cells, path, err
}

// Ancestry returns the branches from a stream down toward the ancestor that published a
// sequence, for as far as they have paths and the limits allow.
func (p *Prover) Ancestry(id string, sequence uint64) ([]serverv1.Branch, error) {
	var paths []*serverv1.EntryPath // two for each branch
	logPathBytes := (2 + len(types.Digest{})) * len(auditSpans(0, p.size))
	for room := maxAncestryBytes; room > 0 && p.spent < maxProverBytes; {
		first, inherited, err := p.branch(id, sequence)
		if err != nil {
			return nil, err
		} else if inherited == nil {
			break
		}
		paths, id = append(paths, first, inherited), inherited.Stream
		room -= first.Size() + inherited.Size() + 2*logPathBytes
	}
	complete, err := p.toRoot(paths...)
	branches := make([]serverv1.Branch, complete/2)
	for i := range branches {
		branches[i] = serverv1.Branch{First: *paths[2*i], Inherited: *paths[2*i+1]}
	}
	return branches, err
}

// branch returns, as far as the journal, the paths on either side of a fork's branch
// point, if that is at or above a sequence.
func (p *Prover) branch(id string, sequence uint64) (first, inherited *serverv1.EntryPath, err error) {
	own := p.last
	if own.id != id || own.Prior.GetStream() == id { // it is not the stream's first cell
		own, err = p.cellFrom(id, 1)
	}
	if err != nil || own.StreamCell == nil || own.Prior.GetSequence() < sequence || own.Prior.GetStream() == id {
		return nil, nil, err
	}
	if first, err = p.toJournal(own, own.FirstSequence()); first == nil {
		return nil, nil, err
	}
	parent, err := p.cellFrom(own.Prior.Stream, own.Prior.Sequence)
	if err != nil {
		return nil, nil, err
	}
	inherited, err = p.toJournal(parent, own.Prior.Sequence)
	return first, inherited, err
}
