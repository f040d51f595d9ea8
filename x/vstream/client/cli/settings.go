package cli

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/atomicfile"
)

const trustFile = "trust.toml"

// Settings are what config/reader.toml in a home holds, as it was typed: the lists Nodes,
// Servers and Witnesses, the durations TrustingPeriod, MaxAge and RequestTimeout, CAFile, and
// Headers, which has lines like "Name: value" for each address. Flags win over them.
type Settings cmdline.Settings

// ReadSettings returns a home's settings, which are empty if it has none.
func ReadSettings(home string) (Settings, error) {
	settings, err := cmdline.ReadSettings(home)
	return Settings(settings), err
}

// WriteSettings replaces a home's settings.
func WriteSettings(home string, settings Settings) error {
	return writeTOML(cmdline.SettingsPath(home, cmdline.ReaderFile), settings)
}

type trustRootFile struct {
	ChainID       string `toml:"chain-id" comment:"Readers verify from this block. Change it with the command \"trust set\"."`
	Height        int64  `toml:"height"`
	Hash          string `toml:"hash"`
	UnbondingTime string `toml:"unbonding-time,omitempty" comment:"The chain's, when the root was set. The trusting period is kept below it."`
}

// homeTrust is what trust.toml holds. An unbonding time of 0 is unknown.
type homeTrust struct {
	client.TrustRoot
	unbonding time.Duration
}

// WriteTrustRoot replaces a home's trust root.
func WriteTrustRoot(home string, root client.TrustRoot) error {
	return writeTrust(home, homeTrust{TrustRoot: root})
}

// writeTrust keeps the chain's unbonding time, unless it is given another.
func writeTrust(home string, trust homeTrust) error {
	if err := trust.Validate(); err != nil {
		return err
	}
	if old, err := readTrust(home); err == nil && old.ChainID == trust.ChainID {
		trust.unbonding = cmp.Or(trust.unbonding, old.unbonding)
	}
	file := trustRootFile{ChainID: trust.ChainID, Height: trust.Height, Hash: fmt.Sprintf("%X", trust.Hash)}
	if trust.unbonding > 0 {
		file.UnbondingTime = trust.unbonding.String()
	}
	return writeTOML(cmdline.SettingsPath(home, trustFile), file)
}

// readTrust returns a home's trust root, which is zero if it has none.
func readTrust(home string) (trust homeTrust, _ error) {
	var hash string
	keys := pflag.NewFlagSet("", pflag.ContinueOnError)
	keys.StringVar(&trust.ChainID, "chain-id", "", "")
	keys.Int64Var(&trust.Height, "height", 0, "")
	keys.StringVar(&hash, "hash", "", "")
	keys.DurationVar(&trust.unbonding, "unbonding-time", 0, "")
	found, err := cmdline.LoadSettings(home, trustFile, keys)
	if !found || err != nil {
		return homeTrust{}, err
	}
	if trust.Hash, err = parseHash(hash); err == nil {
		err = trust.Validate()
	}
	if err == nil && trust.unbonding < 0 {
		err = errors.New("unbonding-time is negative")
	}
	if err != nil { // not wrapped: a bad file is no mistake in usage
		return homeTrust{}, fmt.Errorf("%s: %s; replace it with the command \"trust set\"", cmdline.SettingsPath(home, trustFile), err.Error())
	}
	return trust, nil
}

// loadTrust gives a configuration the home's trust root, and a trusting period below the
// unbonding time, which it returns.
func loadTrust(home string, config *client.Config) (time.Duration, error) {
	trust, err := readTrust(home)
	asked := config.TrustingPeriod
	config.Trust, config.TrustingPeriod = trust.TrustRoot, trustingPeriod(asked, trust.unbonding)
	if asked != 0 && asked != config.TrustingPeriod && config.Logger != nil {
		config.Logger.Warn("the trusting period is not below the chain's unbonding time, so a shorter one is used",
			"asked", asked, "unbonding_time", trust.unbonding, "used", config.TrustingPeriod)
	}
	return trust.unbonding, err
}

func parseHash(text string) ([]byte, error) {
	hash, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "0x"))
	if err != nil {
		return nil, fmt.Errorf("the hash %.80q is not 64 hex digits", text)
	}
	return hash, nil
}

// HomeConfig returns the client configuration that a home's files give. Its trust
// root is zero if the home has none.
func HomeConfig(home string) (client.Config, error) {
	settings, err := cmdline.ReadSettings(home)
	if err != nil {
		return client.Config{}, err
	}
	connection, err := settings.Connection(home, settings.Nodes, settings.Servers, settings.Witnesses)
	if err != nil {
		return client.Config{}, err
	}
	config := readerConfig(home, settings, connection)
	_, err = loadTrust(home, &config)
	return config, err
}

// readerConfig lacks the trust root.
func readerConfig(home string, settings cmdline.Settings, connection cmdline.Connection) client.Config {
	return client.Config{
		Nodes: settings.Nodes, Servers: settings.Servers, Witnesses: settings.Witnesses,
		Headers: connection.Headers, RootCAs: connection.RootCAs, RequestTimeout: connection.RequestTimeout,
		TrustingPeriod: cmdline.Duration(settings.TrustingPeriod), MaxAge: cmdline.Duration(settings.MaxAge),
		StateDir: filepath.Join(home, "trust-state"),
	}
}

func writeTOML(path string, value any) error {
	text, err := toml.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, text)
}
