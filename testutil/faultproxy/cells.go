package faultproxy

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	abci "github.com/cometbft/cometbft/abci/types"
	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	ics23 "github.com/cosmos/ics23/go"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

const farAhead = 1_000_000_000

// queryLies lists the lies about cells and in answers to store queries.
func queryLies() []editor {
	return []editor{
		{OtherKey, storeLie(otherKey)},
		{OtherStore, storeLie(otherStore)},
		{OtherHeight, storeLie(otherHeight)},
		{OlderCell, cellLie(olderCell)},
		{ChangeValue, valueLie(func(v []byte) [][]byte { return [][]byte{append(slices.Clone(v), '!')} })},
		{DropValue, valueLie(func([]byte) [][]byte { return nil })},
		{RepeatValue, valueLie(func(v []byte) [][]byte { return [][]byte{v, v} })},
		{WrapTime, fieldLie(func(c *types.StreamCell, _ Fault) { c.Time = c.Time.Add(math.MaxInt64).Add(math.MaxInt64).Add(2) })},
		{WrapEndState, fieldLie(func(c *types.StreamCell, _ Fault) { c.EndState += 256 })},
		{HintPriorStream, priorLie(func(p *types.Position, f Fault) { p.Stream = cmp.Or(f.Other, "no/such-stream") })},
		{HintPriorHeight, priorLie(func(p *types.Position, f Fault) { p.Height = cmp.Or(f.Height, p.Height+farAhead) })},
		{HintPriorOffset, priorLie(func(p *types.Position, f Fault) { p.Offset += uint32(f.Index) + 1 })},
		{HintImported, fieldLie(func(c *types.StreamCell, _ Fault) { c.Imported = !c.Imported })},
		{FalseAbsence, storeLie(falseAbsence)},
		{SkipNeighbour, storeLie(skipNeighbour)},
		{EmptyAnswer, storeLie(emptyAnswer)},
		{FlipCellByte, storeLie(flipCellByte)},
		{FlipProofByte, storeLie(flipProofByte)},
	}
}

type editFunc = func(*exchange, *activeFault) error

// storeLie edits the successful answers to store queries that a fault covers.
func storeLie(lie func(*exchange, Fault, *abci.ResponseQuery) error) editFunc {
	return func(x *exchange, f *activeFault) error {
		id, isStream := bytes.CutPrefix(x.call.query.Data, types.StreamKey(""))
		if x.call.query.Path != pathStore || !isStream || !f.coversStream(string(id)) {
			return nil
		}
		return x.editQuery(func(res *abci.ResponseQuery) error {
			if !res.IsOK() || !f.coversHeight(res.Height) {
				return nil
			}
			return lie(x, f.Fault, res)
		})
	}
}

// cellLie edits the cells that a fault covers.
func cellLie(lie func(x *exchange, f Fault, id string, cell *types.StreamCell) error) editFunc {
	inStore := storeLie(func(x *exchange, f Fault, res *abci.ResponseQuery) error {
		var cell types.StreamCell
		if len(res.Value) == 0 || cell.Unmarshal(res.Value) != nil {
			return nil //nolint:nilerr // another lie has left no cell to edit
		}
		if err := lie(x, f, string(x.call.query.Data[1:]), &cell); err != nil {
			return err
		}
		raw, err := cell.Marshal()
		if err != nil {
			return err
		}
		return setValue(res, raw, f.Consistent)
	})
	return func(x *exchange, f *activeFault) error {
		if x.call.query.Path != pathCells {
			return inStore(x, f)
		}
		var cells types.QueryCellsResponse
		return x.editMessage(f, &cells, func() error {
			for _, stream := range cells.Streams {
				if stream.Cell != nil && f.coversStream(stream.ID) {
					if err := lie(x, f.Fault, stream.ID, stream.Cell); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
}

type message interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// editMessage decodes a module's answer into m, and lets change alter it.
func (x *exchange) editMessage(f *activeFault, m message, change func() error) error {
	return x.editQuery(func(res *abci.ResponseQuery) (err error) {
		if !res.IsOK() || !f.coversHeight(res.Height) {
			return nil
		}
		if err := m.Unmarshal(res.Value); err != nil {
			return err
		}
		if err := change(); err != nil {
			return err
		}
		res.Value, err = m.Marshal()
		return err
	})
}

func setValue(res *abci.ResponseQuery, value []byte, inProofToo bool) (err error) {
	res.Value = value
	if !inProofToo || len(res.ProofOps.GetOps()) == 0 {
		return nil
	}
	var proof ics23.CommitmentProof
	op := &res.ProofOps.Ops[0]
	if err := proof.Unmarshal(op.Data); err != nil || proof.GetExist() == nil {
		return err
	}
	proof.GetExist().Value = value
	if op.Data, err = proof.Marshal(); err != nil || len(res.ProofOps.Ops) == 1 {
		return err
	}
	storeRoot, err := proof.Calculate()
	if err != nil {
		return err
	}
	outer := &abci.ResponseQuery{ProofOps: &cmtcrypto.ProofOps{Ops: res.ProofOps.Ops[1:]}}
	return setValue(outer, storeRoot, true)
}

func fieldLie(lie func(*types.StreamCell, Fault)) editFunc {
	return cellLie(func(_ *exchange, f Fault, _ string, cell *types.StreamCell) error {
		lie(cell, f)
		return nil
	})
}

func priorLie(lie func(*types.Position, Fault)) editFunc {
	return fieldLie(func(cell *types.StreamCell, f Fault) {
		if cell.Prior != nil {
			lie(cell.Prior, f)
		}
	})
}

func valueLie(replace func([]byte) [][]byte) editFunc {
	return fieldLie(func(cell *types.StreamCell, f Fault) {
		if len(cell.Values) == 0 {
			return
		}
		i := f.Index % len(cell.Values)
		cell.Values = slices.Replace(cell.Values, i, i+1, replace(cell.Values[i])...)
		if f.Consistent {
			cell.Sequence = cell.Prior.GetSequence() + uint64(len(cell.Values))
			digest := cell.PriorDigest()
			for _, next := range cell.Digests() {
				digest = next
			}
			cell.Digest = digest[:]
		}
	})
}

func olderCell(x *exchange, f Fault, id string, cell *types.StreamCell) error {
	height := cmp.Or(f.Height, cell.Height-1)
	if height < 1 || height >= cell.Height {
		return nil
	}
	older, err := x.askQuery(abci.RequestQuery{Path: pathStore, Data: types.StreamKey(id), Height: height})
	if err != nil || len(older.Value) == 0 {
		return err
	}
	cell.Reset()
	return cell.Unmarshal(older.Value)
}

// substitute replaces res with the node's answer to an altered question, if it has one.
func (x *exchange) substitute(f Fault, res *abci.ResponseQuery, alter func(*abci.RequestQuery)) error {
	req := x.call.query
	req.Height = res.Height
	alter(&req)
	other, err := x.askQuery(req)
	if err != nil || !other.IsOK() {
		return err
	}
	if f.Consistent {
		other.Key, other.Height = res.Key, res.Height
		for i := range min(len(res.ProofOps.GetOps()), len(other.ProofOps.GetOps())) {
			other.ProofOps.Ops[i].Key = res.ProofOps.Ops[i].Key
		}
	}
	*res = *other
	return nil
}

func otherKey(x *exchange, f Fault, res *abci.ResponseQuery) error {
	return x.substitute(f, res, func(req *abci.RequestQuery) { req.Data = types.StreamKey(cmp.Or(f.Other, types.JournalID)) })
}

func otherStore(x *exchange, f Fault, res *abci.ResponseQuery) error {
	return x.substitute(f, res, func(req *abci.RequestQuery) { req.Path = "/store/" + cmp.Or(f.Other, "bank") + "/key" })
}

func otherHeight(x *exchange, f Fault, res *abci.ResponseQuery) error {
	head, err := types.DecodeHead("", res.Value)
	height := cmp.Or(f.Height, cmp.Or(head.Height, res.Height)-1)
	if err != nil || height < 1 {
		return nil //nolint:nilerr // there is no earlier answer to give
	}
	return x.substitute(f, res, func(req *abci.RequestQuery) { req.Height = height })
}

func falseAbsence(x *exchange, f Fault, res *abci.ResponseQuery) error {
	if len(res.Value) == 0 {
		return nil
	}
	key := res.Key
	err := x.substitute(f, res, func(req *abci.RequestQuery) { req.Data = append(slices.Clone(req.Data), 0) })
	res.Key = key
	return err
}

func skipNeighbour(x *exchange, f Fault, res *abci.ResponseQuery) error {
	var proof ics23.CommitmentProof
	if len(res.ProofOps.GetOps()) == 0 || proof.Unmarshal(res.ProofOps.Ops[0].Data) != nil || proof.GetNonexist() == nil {
		return nil //nolint:nilerr // there is no absence to lie about
	}
	next := proof.GetNonexist().Right
	if next == nil || !bytes.HasPrefix(next.Key, types.StreamKey("")) {
		return nil
	}
	return x.substitute(f, res, func(req *abci.RequestQuery) { req.Data = append(slices.Clone(next.Key), 0) })
}

func emptyAnswer(_ *exchange, _ Fault, res *abci.ResponseQuery) error {
	res.Value, res.ProofOps, res.Log = nil, nil, ""
	return nil
}

func flipCellByte(_ *exchange, f Fault, res *abci.ResponseQuery) error {
	if f.Index >= len(res.Value) {
		return nil
	}
	res.Value[f.Index] ^= 1
	return setValue(res, res.Value, f.Consistent)
}

func flipProofByte(_ *exchange, f Fault, res *abci.ResponseQuery) error {
	index := f.Index
	for _, op := range res.ProofOps.GetOps() {
		if index < len(op.Data) {
			op.Data[index] ^= 1
			break
		}
		index -= len(op.Data)
	}
	return nil
}
