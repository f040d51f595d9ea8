package keeper_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cosmos/cosmos-sdk/telemetry"
	sdk "github.com/cosmos/cosmos-sdk/types"
)

func TestTelemetryCountsWhatIsStored(t *testing.T) {
	metrics, err := telemetry.New(telemetry.Config{Enabled: true, PrometheusRetentionTime: 600})
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = telemetry.New(telemetry.Config{}) })

	f := setup(t)
	f.update("a", "1", "22")
	f.update("b", "333")
	_, err = f.Tx(func(ctx sdk.Context) error {
		f.must(f.pub.UpdateState(ctx, "c", []byte("rolled back")))
		return errors.New("failed")
	})
	require.Error(t, err)
	f.endBlock()
	f.update("b", "4")
	f.Commit()

	gathered, err := metrics.Gather(telemetry.FormatPrometheus)
	require.NoError(t, err)
	for _, line := range []string{
		"vstream_cells 3", "vstream_values 4", "vstream_written_bytes 20", "vstream_late_flushes 1", `end_blocker_count{module="vstream"} 1`,
	} {
		require.Contains(t, string(gathered.Metrics), "\n"+line+"\n")
	}
}
