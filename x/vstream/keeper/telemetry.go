package keeper

import (
	"github.com/cosmos/cosmos-sdk/telemetry"
	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
)

// flushTally is what one flush wrote, without the journal. Counting there, and not at
// each publication, leaves out what a failed transaction staged. No metric is labelled
// by stream, as anyone can create those.
type flushTally struct {
	cells, values, bytes int
	late                 bool
}

// add counts a stage that is about to be stored. A late flush writes its older values again.
func (t *flushTally) add(s *stage) {
	t.cells++
	t.values += int(s.sequence - s.flushed)
	t.bytes += int(s.bytes)
}

func (t *flushTally) report(ctx sdk.Context) {
	if !telemetry.IsTelemetryEnabled() || ctx.ExecMode() != sdk.ExecModeFinalize {
		return
	}
	telemetry.IncrCounter(float32(t.cells), types.ModuleName, "cells")
	telemetry.IncrCounter(float32(t.values), types.ModuleName, "values")
	telemetry.IncrCounter(float32(t.bytes), types.ModuleName, "written_bytes")
	if t.late {
		telemetry.IncrCounter(1, types.ModuleName, "late_flushes")
	}
}
