package ingest

import (
	"context"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/transport"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
)

// ReaderConfig returns the settings of the reader that fills or checks an archive. It
// takes no MaxAge, since an archive also follows a chain that has halted.
func ReaderConfig(r client.Config) reader.Config {
	config := reader.Config{
		Nodes: r.Nodes, Servers: r.Servers, Witnesses: r.Witnesses,
		Transport: transport.Options{Headers: r.Headers, RootCAs: r.RootCAs, Timeout: r.RequestTimeout},
		Trust:     reader.TrustRoot(r.Trust), TrustingPeriod: r.TrustingPeriod, StateDir: r.StateDir, NoVerify: r.NoVerify,
		Timeout: r.Timeout, PollInterval: r.PollInterval, MemoryBudget: r.MemoryBudget, Logger: r.Logger,
	}
	if r.TrustFunc != nil {
		config.TrustFunc = func(ctx context.Context) (reader.TrustRoot, error) {
			root, err := r.TrustFunc(ctx)
			return reader.TrustRoot(root), err
		}
	}
	if r.OnLiar != nil {
		config.OnLiar = func(lie *pool.Lie) { r.OnLiar((*client.VerificationError)(lie)) }
	}
	return config
}
