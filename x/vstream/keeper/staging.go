package keeper

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// The transient store's keys are the height, one of these tags, an index and an ID.
// The height keeps a simulation from seeing a block that is being committed.
const (
	tagProgress = iota // the block's progress
	tagOpened          // index: the ID of the nth stream opened before the flush
	tagStage           // ID: the stream's stage
	tagPrior           // ID: the encoded position before the stream's cell
	tagChunk           // index and ID: the nth run of the stream's values, encoded as in a cell
	tagWitness         // set once a transaction has staged values
)

// valueTag is the protobuf tag of StreamCell.Values.
var valueTag = byte(protowire.EncodeTag(15, protowire.BytesType))

// block is the module's unmetered view of the block in progress.
type block struct {
	store     kvStore
	transient kvStore
	height    int64
	time      time.Time
}

func (k *Keeper) block(ctx sdk.Context) block {
	return block{
		store:     mounted(&ctx, k.storeKey),
		transient: mounted(&ctx, k.transientKey),
		// Genesis is committed with the first block. InitChain shows height 0 if that is
		// block 1, and x/staking shows its hooks 0 in any case, but leaves HeaderInfo alone.
		height: max(ctx.BlockHeight(), ctx.HeaderInfo().Height, 1),
		time:   ctx.BlockTime(),
	}
}

func (b *block) key(tag byte, index uint32, id string) []byte {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, 13+len(id)), uint64(b.height))
	key = binary.BigEndian.AppendUint32(append(key, tag), index)
	return append(key, id...)
}

// progress is how far the block has come.
type progress struct {
	unixNano int64  // the time of all its cells, fixed by the first, which may come from genesis
	opened   uint32 // streams opened before the flush
	flushes  uint32 // 0 until EndBlock, then 1 plus the late flushes
}

func (b *block) progress() progress {
	raw := b.transient.Get(b.key(tagProgress, 0, ""))
	if raw != nil {
		return progress{
			unixNano: int64(binary.BigEndian.Uint64(raw)),
			opened:   binary.BigEndian.Uint32(raw[8:]),
			flushes:  binary.BigEndian.Uint32(raw[12:]),
		}
	}
	if b.time.IsZero() { // as in a simulation just after a restart
		return progress{}
	}
	return progress{unixNano: b.time.UnixNano()}
}

func (b *block) setProgress(p progress) {
	raw := binary.BigEndian.AppendUint64(make([]byte, 0, 16), uint64(p.unixNano))
	raw = binary.BigEndian.AppendUint32(raw, p.opened)
	b.transient.Set(b.key(tagProgress, 0, ""), binary.BigEndian.AppendUint32(raw, p.flushes))
}

const (
	stageFieldBytes = 37 + sha256.Size // a stage's record up to its tail
	// maxTailBytes trades the copying of the tail at each call against the cost of a key per chunk.
	maxTailBytes = 384
)

// stage is a stream's cell in the making. Its values are the chunks, then the tail.
// Its size is bounded, so appending costs the same however much is staged.
type stage struct {
	unixNano int64
	sequence uint64
	flushed  uint64 // the newest sequence that the store holds
	values   uint32
	bytes    uint32 // the encoded size of the values
	chunks   uint32
	endState types.EndState
	digest   types.Digest
	tail     []byte // the newest values, encoded; the store's own bytes, so never changed
}

// newStage returns the empty stage that continues from prior, which may be nil.
func newStage(p progress, prior *types.Position) stage {
	s := stage{unixNano: p.unixNano, sequence: prior.GetSequence(), flushed: prior.GetSequence(), endState: types.EndStateOpen}
	copy(s.digest[:], prior.GetDigest())
	return s
}

// late reports whether EndBlock has already written part of this cell.
func (s *stage) late() bool { return s.flushed > s.sequence-uint64(s.values) }

func (b *block) stage(id string) (s stage, staged bool) {
	raw := b.transient.Get(b.key(tagStage, 0, id))
	if raw == nil {
		return s, false
	}
	return stage{
		unixNano: int64(binary.BigEndian.Uint64(raw)),
		sequence: binary.BigEndian.Uint64(raw[8:]),
		flushed:  binary.BigEndian.Uint64(raw[16:]),
		values:   binary.BigEndian.Uint32(raw[24:]),
		bytes:    binary.BigEndian.Uint32(raw[28:]),
		chunks:   binary.BigEndian.Uint32(raw[32:]),
		endState: types.EndState(raw[36]),
		digest:   types.Digest(raw[37:stageFieldBytes]),
		tail:     raw[stageFieldBytes:],
	}, true
}

// newRecord returns the bytes that will save s: blank fields, the tail, and room for more of it.
func (s *stage) newRecord(room int) []byte {
	return append(make([]byte, stageFieldBytes, stageFieldBytes+len(s.tail)+room), s.tail...)
}

// setStage fills in the fields of a new record and saves it.
func (b *block) setStage(id string, s *stage, record []byte) {
	binary.BigEndian.PutUint64(record, uint64(s.unixNano))
	binary.BigEndian.PutUint64(record[8:], s.sequence)
	binary.BigEndian.PutUint64(record[16:], s.flushed)
	binary.BigEndian.PutUint32(record[24:], s.values)
	binary.BigEndian.PutUint32(record[28:], s.bytes)
	binary.BigEndian.PutUint32(record[32:], s.chunks)
	record[36] = byte(s.endState)
	copy(record[37:], s.digest[:])
	s.tail = record[stageFieldBytes:]
	b.transient.Set(b.key(tagStage, 0, id), record)
}

func (b *block) setPrior(id string, prior *types.Position) error {
	if prior == nil {
		return nil
	}
	raw, err := prior.Marshal()
	if err == nil {
		b.transient.Set(b.key(tagPrior, 0, id), raw)
	}
	return err
}

func encodedSize(values [][]byte) int {
	size := 0
	for _, value := range values {
		size += 1 + protowire.SizeBytes(len(value))
	}
	return size
}

// stageValues appends values, the last of the given kind, and saves the stage.
func (b *block) stageValues(id string, s *stage, values [][]byte, kind types.EndState) {
	size := encodedSize(values)
	record := s.newRecord(size)
	for i, value := range values {
		if i == len(values)-1 {
			s.endState = kind
		}
		s.sequence++
		s.digest = s.digest.Next(s.sequence, b.height, s.unixNano, s.endState, sha256.Sum256(value))
		record = protowire.AppendBytes(append(record, valueTag), value)
	}
	s.values += uint32(len(values))
	s.bytes += uint32(size)
	if tail := record[stageFieldBytes:]; len(tail) > maxTailBytes {
		b.transient.Set(b.key(tagChunk, s.chunks, id), tail)
		s.chunks++
		record = record[:stageFieldBytes]
	}
	b.setStage(id, s, record)
}

// encodeHead returns the fields of a staged cell that come before its values,
// with room to append so many bytes.
func (b *block) encodeHead(id string, s *stage, room uint32) ([]byte, error) {
	digest := s.digest // a slice of s would move every caller's stage to the heap
	cell := types.StreamCell{
		Height:   b.height,
		Time:     time.Unix(0, s.unixNano).UTC(),
		Sequence: s.sequence,
		Digest:   digest[:],
		EndState: s.endState,
	}
	if raw := b.transient.Get(b.key(tagPrior, 0, id)); raw != nil {
		cell.Prior = new(types.Position)
		if err := cell.Prior.Unmarshal(raw); err != nil {
			return nil, err
		}
	}
	size := cell.Size()
	raw := make([]byte, size, size+int(room))
	_, err := cell.MarshalToSizedBuffer(raw)
	return raw, err
}

// encodeCell returns a staged cell as it is stored.
func (b *block) encodeCell(id string, s *stage) ([]byte, error) {
	raw, err := b.encodeHead(id, s, s.bytes)
	if err != nil {
		return nil, err
	}
	for i := range s.chunks {
		raw = append(raw, b.transient.Get(b.key(tagChunk, i, id))...)
	}
	return append(raw, s.tail...), nil
}
