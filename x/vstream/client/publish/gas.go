package publish

import (
	"context"
	"math"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// Weight is a guess at gas, from the prices of the module and of the SDK.
const (
	weightPerByte      = 43
	weightPerValue     = 350
	weightPerStream    = 18_000
	weightPerNewStream = 10_000
)

const (
	// bulkBytes is the size from which a simulation slows publishing down: it costs a node
	// about as much as the transaction itself.
	bulkBytes = 128 << 10
	// likeness is the share of its weight by which a parcel may differ from one that was simulated.
	likeness = 0.1
)

// weights are the parts of the weight.
func (s size) weights(params types.Params) [4]float64 {
	return [...]float64{
		weightPerByte * float64(s.bytes), weightPerValue * float64(s.values), weightPerStream * float64(s.opened),
		float64(weightPerNewStream+params.CreateStreamGas) * float64(s.created),
	}
}

func (s size) weight(params types.Params) (sum float64) {
	for _, part := range s.weights(params) {
		sum += part
	}
	return sum
}

// sample is the last simulation of a bulk parcel.
type sample struct {
	size
	gas uint64
}

// estimate returns the gas that a parcel uses. A request's price does not depend on what else the
// chain holds. So a bulk of plain updates takes its gas from the simulation of one much like it.
func (e *engine) estimate(ctx context.Context, p *parcel) (uint64, error) {
	bulk := p.bytes >= bulkBytes && !e.options.DryRun
	if bulk && e.sample.gas > 0 && p.plain() {
		difference, known := 0.0, e.sample.weights(p.params)
		for i, part := range p.weights(p.params) {
			difference += math.Abs(part-known[i]) / e.sample.weight(p.params)
		}
		if difference <= likeness {
			return uint64(float64(e.sample.gas) * (1 + difference)), e.vet(ctx, p)
		}
	}
	gas, err := e.simulate(ctx, p)
	if bulk && err == nil {
		e.sample = sample{p.size, gas}
	}
	return gas, err
}

// plain reports whether a parcel neither forks nor ends a stream, and has not failed before.
func (p *parcel) plain() bool {
	for _, s := range p.shares {
		if s.entries[0].Parent != "" || s.values < len(s.entries) {
			return false
		}
	}
	return p.failures() == 0
}

// vet simulates an empty value for each stream that has had none from this engine, which finds
// a refusal before its fee is paid.
func (e *engine) vet(ctx context.Context, p *parcel) error {
	trial := e.newParcel(p.params)
	for _, t := range p.streams {
		if !t.vetted {
			trial.add(newGroup(0, entry{Entry{Kind: types.EndStateOpen}, t}))
		}
	}
	if len(trial.groups) == 0 {
		return nil
	}
	_, err := e.simulate(ctx, trial)
	return err
}

func (e *engine) simulate(ctx context.Context, p *parcel) (uint64, error) {
	// In a dry run, the chain lacks the earlier values.
	msgs, err := p.messages(!e.options.DryRun)
	if err != nil {
		return 0, pool.Fatal(err)
	}
	gas, err := e.sender.Simulate(ctx, msgs)
	return gas, explainExec(err)
}
