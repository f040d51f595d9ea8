package cli

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/atomicfile"
)

const maxSettingsBytes = 1 << 20

func settingsPath(home string) string  { return filepath.Join(home, "config", "reader.toml") }
func trustRootPath(home string) string { return filepath.Join(home, "config", "trust.toml") }

// Settings are what config/reader.toml in a home holds. Flags win over them.
type Settings struct {
	Nodes          []string `toml:"nodes"           comment:"RPC addresses to read from. With no source here, the node of client.toml is used."`
	Servers        []string `toml:"servers"         comment:"HTTP addresses of stream servers to read from, beside the nodes or in their place."`
	Witnesses      []string `toml:"witnesses"       comment:"RPC addresses, one of which must confirm each new header."`
	TrustingPeriod string   `toml:"trusting-period" comment:"How long a header vouches for later ones, such as \"336h\". Keep it below the unbonding time."`
	MaxAge         string   `toml:"max-age"         comment:"How old the newest header may be for \"latest\", such as \"30s\". Empty is no limit."`
}

// ReadSettings returns a home's settings, which are empty if it has none.
func ReadSettings(home string) (settings Settings, err error) {
	if err = readTOML(settingsPath(home), &settings); errors.Is(err, fs.ErrNotExist) {
		return Settings{}, nil
	}
	return settings, err
}

// WriteSettings replaces a home's settings.
func WriteSettings(home string, settings Settings) error {
	return writeTOML(settingsPath(home), settings)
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
	return writeTOML(trustRootPath(home), trustRootFile{root.ChainID, root.Height, fmt.Sprintf("%X", root.Hash)})
}

// readTrustRoot returns a home's trust root, which is zero if it has none.
func readTrustRoot(home string) (client.TrustRoot, error) {
	var file trustRootFile
	path := trustRootPath(home)
	if err := readTOML(path, &file); errors.Is(err, fs.ErrNotExist) {
		return client.TrustRoot{}, nil
	} else if err != nil {
		return client.TrustRoot{}, err
	}
	hash, err := parseHash(file.Hash)
	root := client.TrustRoot{ChainID: file.ChainID, Height: file.Height, Hash: hash}
	if err == nil {
		err = root.Validate()
	}
	if err != nil { // not wrapped: a bad file is no mistake in usage
		return client.TrustRoot{}, fmt.Errorf("%s: %s; replace it with the command \"trust set\"", path, err.Error())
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
	config, err := settingsConfig(home)
	if err == nil {
		config.Trust, err = readTrustRoot(home)
	}
	return config, err
}

func settingsConfig(home string) (client.Config, error) {
	settings, err := ReadSettings(home)
	if err != nil {
		return client.Config{}, err
	}
	config := client.Config{Nodes: settings.Nodes, Servers: settings.Servers, Witnesses: settings.Witnesses, StateDir: filepath.Join(home, "trust-state")}
	for _, d := range []struct {
		key, text string
		into      *time.Duration
	}{{"trusting-period", settings.TrustingPeriod, &config.TrustingPeriod}, {"max-age", settings.MaxAge, &config.MaxAge}} {
		if d.text == "" {
			continue
		}
		if *d.into, err = time.ParseDuration(d.text); err != nil || *d.into < 0 {
			return client.Config{}, fmt.Errorf("%s: %s is %q; give a duration in h, m or s, such as \"336h\"", settingsPath(home), d.key, d.text)
		}
	}
	return config, nil
}

func readTOML(path string, into any) error {
	text, err := textfile.Read(path, maxSettingsBytes)
	if err != nil {
		return err
	}
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(into)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("%s, line %d: unknown setting %q", path, line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := malformed.Position()
		if lines := strings.Split(string(text), "\n"); line <= len(lines) && strings.Contains(lines[line-1], "\u00a0") {
			return fmt.Errorf("%s, line %d has a no-break space, as text pasted from a page may: %w", path, line, err)
		}
		return fmt.Errorf("%s, line %d: %w", path, line, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func writeTOML(path string, value any) error {
	text, err := toml.Marshal(value)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, text)
}
