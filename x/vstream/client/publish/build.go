package publish

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	errorsmod "cosmossdk.io/errors"

	sdk "github.com/cosmos/cosmos-sdk/types"
	sdkerrors "github.com/cosmos/cosmos-sdk/types/errors"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/txnode"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// maxBatchBytes keeps a simulation, which travels as hex, within a node's default
// request limit of 1 MB.
const maxBatchBytes = 450 << 10

// signedTx is one attempt to publish a request's first count values.
type signedTx struct {
	hash            [sha256.Size]byte
	bytes           []byte // nil once it will not be sent again
	count           int
	accountSequence uint64
	inFlight        bool      // a mempool has or may have taken it
	accepted        time.Time // when one last said so
}

// build signs a transaction with as many values as the module, a block and the node take.
func (b *batch) build(ctx context.Context) (*signedTx, error) {
	p := b.publisher
	params, err := p.node.params(ctx)
	if err != nil {
		return nil, err
	}
	for _, value := range b.values {
		if len(value) > int(params.MaxValueBytes) {
			return nil, pool.Fatal(types.ErrValueTooLarge.Wrapf(
				"a value has %d bytes, and the chain's limit is %d", len(value), params.MaxValueBytes))
		}
	}
	blockGas, err := p.node.BlockGas(ctx, b.settled)
	if err != nil {
		return nil, err
	}

	for {
		count := b.fit(params)
		msg := b.message(count)
		used, err := b.simulate(ctx, msg)
		gas := uint64(float64(used) * p.config.GasAdjustment * float64(1+b.failures))
		switch {
		case txnode.TooLarge(err):
			return nil, b.shrinkBytes(count, err)
		case count > 1 && errorsmod.IsOf(err, sdkerrors.ErrOutOfGas, types.ErrCellFull):
			b.maxValues = count / 2
		case err != nil:
			return nil, err
		case count > 1 && gas > blockGas:
			b.maxValues = max(1, int(0.9*float64(count)*float64(blockGas)/float64(gas)))
		case used > blockGas && b.parent == "": // a fork's estimate assumes the largest parent
			return nil, pool.Fatal(sdkerrors.ErrOutOfGas.Wrapf(
				"a value of %d bytes needs %d gas, and the chain's blocks hold %d", len(b.values[0]), used, blockGas))
		default:
			signed, err := b.encode(msg, min(gas, blockGas), p.config.Signer.Sign)
			if err != nil {
				return nil, pool.Fatal(fmt.Errorf("signing: %w", err))
			}
			return &signedTx{hash: sha256.Sum256(signed), bytes: signed, count: count, accountSequence: b.accountSequence}, nil
		}
	}
}

func encodedSize(value []byte) int { return 1 + protowire.SizeBytes(len(value)) }

// fit returns how many values go into the next transaction: at least one.
func (b *batch) fit(params types.Params) int {
	room := min(b.maxBytes, int(params.MaxCellBytes)-types.CellHeadBytes)
	count := 0
	for _, value := range b.values[:min(b.maxValues, int(params.MaxCellValues))] {
		if room -= encodedSize(value); room < 0 {
			break
		}
		count++
	}
	return max(count, 1)
}

// shrinkBytes halves the stream's transactions after one of count values proved too large.
func (b *batch) shrinkBytes(count int, cause error) error {
	if count == 1 {
		return pool.Fatal(fmt.Errorf("the node refuses a transaction with one value of %d bytes: %w", len(b.values[0]), cause))
	}
	size := 0
	for _, value := range b.values[:count] {
		size += encodedSize(value)
	}
	b.maxBytes = size / 2
	return cause
}

func (b *batch) message(count int) sdk.Msg {
	owner, values, first := b.publisher.address, b.values[:count], b.Sequence()+1
	switch {
	case b.parent != "":
		return &types.MsgFork{Owner: owner, Name: b.name, Values: values, Parent: b.parent, ParentSequence: b.parentSequence}
	case b.kind == types.EndStateFinished:
		return &types.MsgFinish{Owner: owner, Name: b.name, Value: values[0], FirstSequence: first}
	case b.kind == types.EndStateFailed:
		return &types.MsgFail{Owner: owner, Name: b.name, Reason: values[0], FirstSequence: first}
	}
	return &types.MsgUpdateState{Owner: owner, Name: b.name, Values: values, FirstSequence: first}
}

// simulate returns the gas that msg uses.
func (b *batch) simulate(ctx context.Context, msg sdk.Msg) (uint64, error) {
	// A limit of 1 gives the smallest fee, so that the cost of paying one is counted.
	unsigned, err := b.encode(msg, 1, func([]byte) ([]byte, error) { return nil, nil })
	if err != nil {
		return 0, pool.Fatal(err)
	}
	gas, err := b.publisher.node.Simulate(ctx, unsigned)
	return gas, explainExec(err)
}

func (b *batch) encode(msg sdk.Msg, gas uint64, sign func([]byte) ([]byte, error)) ([]byte, error) {
	config := b.publisher.config
	msg, err := b.publisher.wrap(msg)
	if err != nil {
		return nil, err
	}
	return txnode.Tx{
		ChainID:       config.ChainID,
		PubKey:        config.Signer.PubKey(),
		AccountNumber: b.account.AccountNumber,
		Sequence:      b.accountSequence,
		Msgs:          []sdk.Msg{msg},
		Memo:          strings.TrimSpace(config.Memo + " " + rand.Text()[:16]),
		Gas:           gas,
		GasPrices:     config.GasPrices,
		Fees:          config.Fees,
		FeeGranter:    config.FeeGranter,
	}.Encode(sign)
}
