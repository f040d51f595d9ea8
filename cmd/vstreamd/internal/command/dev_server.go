package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/vstream-zone/vstream/app/devnet"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/server"
	servercli "github.com/vstream-zone/vstream/x/vstream/server/cli"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// setArchiveAside makes room for the archive of a chain that starts again from nothing. A server
// would refuse the old one.
func setArchiveAside(home string, logs io.Writer) error {
	folder := filepath.Dir(server.DefaultConfig(home).DB)
	aside := folder + time.Now().UTC().Format("-until-20060102T150405Z")
	if err := os.Rename(folder, aside); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("move the archive of the chain before the reset: %w", err)
	}
	_, err := fmt.Fprintln(logs, "The chain was reset. Its old archive and listeners are now in", aside)
	return err
}

// startDevServer starts the stream server of a running chain and points the home's readers at
// it too. It returns once a verified read through the server has worked.
func startDevServer(ctx context.Context, chain devnet.Config, logs io.Writer) (*server.Server, error) {
	config, err := servercli.HomeConfig(chain.Home)
	if err != nil {
		return nil, err
	}
	peers := config.Reader
	if config.Reader, err = cli.HomeConfig(chain.Home); err != nil {
		return nil, err
	}
	config.Reader.Servers, config.Reader.Headers = peers.Servers, peers.Headers
	config.HTTPAddress = fmt.Sprintf("127.0.0.1:%d", chain.PortBase+3)
	config.GRPCAddress = fmt.Sprintf("127.0.0.1:%d", chain.PortBase+4)
	config.TLSCert, config.TLSKey = "", ""
	if len(config.CORSOrigins) == 0 {
		config.CORSOrigins = []string{"*"}
	}
	config.Logger = slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: slog.LevelWarn}))
	s, err := server.Start(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("start the stream server: %w; see --port-base and --no-server", err)
	}
	if err := useServer(ctx, chain.Home, s); err != nil {
		if cause := s.Close(); cause != nil {
			err = cause
		}
		return nil, fmt.Errorf("start the stream server: %w", err)
	}
	return s, nil
}

func useServer(ctx context.Context, home string, s *server.Server) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-s.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	url := s.URL()
	config, err := cli.HomeConfig(home)
	if err != nil {
		return err
	}
	reader, err := client.Dial(ctx, client.Config{
		Servers: []string{url}, Trust: config.Trust, StateDir: config.StateDir, Timeout: firstReadTimeout, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer reader.Close()
	if _, err := reader.Provable(ctx, types.JournalID); err != nil {
		return err
	}
	settings, err := cli.ReadSettings(home)
	if err != nil {
		return err
	}
	settings.Servers = []string{url}
	return cli.WriteSettings(home, settings)
}
