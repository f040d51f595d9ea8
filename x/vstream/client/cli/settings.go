package cli

import (
	"encoding/hex"
	"fmt"
	"path/filepath"
	"strings"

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
	ChainID string `toml:"chain-id" comment:"Readers verify from this block. Change it with the command \"trust set\"."`
	Height  int64  `toml:"height"`
	Hash    string `toml:"hash"`
}

// WriteTrustRoot replaces a home's trust root.
func WriteTrustRoot(home string, root client.TrustRoot) error {
	if err := root.Validate(); err != nil {
		return err
	}
	return writeTOML(cmdline.SettingsPath(home, trustFile), trustRootFile{root.ChainID, root.Height, fmt.Sprintf("%X", root.Hash)})
}

// readTrustRoot returns a home's trust root, which is zero if it has none.
func readTrustRoot(home string) (client.TrustRoot, error) {
	var file trustRootFile
	keys := pflag.NewFlagSet("", pflag.ContinueOnError)
	keys.StringVar(&file.ChainID, "chain-id", "", "")
	keys.Int64Var(&file.Height, "height", 0, "")
	keys.StringVar(&file.Hash, "hash", "", "")
	if found, err := cmdline.LoadSettings(home, trustFile, keys); !found || err != nil {
		return client.TrustRoot{}, err
	}
	hash, err := parseHash(file.Hash)
	root := client.TrustRoot{ChainID: file.ChainID, Height: file.Height, Hash: hash}
	if err == nil {
		err = root.Validate()
	}
	if err != nil { // not wrapped: a bad file is no mistake in usage
		return client.TrustRoot{}, fmt.Errorf("%s: %s; replace it with the command \"trust set\"", cmdline.SettingsPath(home, trustFile), err.Error())
	}
	return root, nil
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
	config.Trust, err = readTrustRoot(home)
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
