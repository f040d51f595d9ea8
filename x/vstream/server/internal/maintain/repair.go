package maintain

import (
	"context"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/ingest"
)

// Repair is [ingest.Ingester.RepairAll] outside a server. It asks the sources only if there is damage.
func Repair(ctx context.Context, a *archive.Archive, config client.Config, giveUp bool) (ingest.Repairs, error) {
	r, err := reader.New(ingest.ReaderConfig(config))
	if err != nil {
		return ingest.Repairs{}, err
	}
	defer r.Close()
	return (&ingest.Ingester{Archive: a, Reader: r, Logger: r.Config.Logger}).RepairAll(ctx, giveUp)
}
