package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"

	"github.com/cosmos/cosmos-sdk/client/flags"

	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/server"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

const (
	flagServer       = "server"
	maxSettingsBytes = 1 << 20
	// shownHome stands for the home in the defaults that help shows.
	shownHome = "HOME"
)

// HomeConfig returns the defaults for a home, with its config/server.toml applied. Of
// the reader's settings it has only the nodes and servers that the file names.
func HomeConfig(home string) (server.Config, error) { return loadConfig(home, nil) }

// loadConfig is HomeConfig with the flags that were given on top.
func loadConfig(home string, given *pflag.FlagSet) (server.Config, error) {
	config := server.DefaultConfig(home)
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(set)
	set.StringArrayVar(&config.Reader.Nodes, flags.FlagNode, nil, "")
	set.StringArrayVar(&config.Reader.Servers, flagServer, nil, "")
	err := applyFile(set, home)
	if err != nil || given == nil {
		return config, err
	}
	given.Visit(func(flag *pflag.Flag) {
		setting := set.Lookup(flag.Name)
		if setting == nil {
			return
		}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			err = cmp.Or(err, setting.Value.(pflag.SliceValue).Replace(list.GetSlice()))
		} else {
			err = cmp.Or(err, setting.Value.Set(flag.Value.String()))
		}
	})
	return config, err
}

func applyFile(set *pflag.FlagSet, home string) error {
	path := filepath.Join(home, "config", "server.toml")
	text, err := textfile.Read(path, maxSettingsBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var settings map[string]any
	if err := toml.Unmarshal(text, &settings); err != nil {
		if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := malformed.Position()
			return fmt.Errorf("%s, line %d: %w", path, line, err)
		}
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if err := applySetting(set.Lookup(key), settings[key], home); err != nil {
			return fmt.Errorf("%s: %.60q: %w", path, key, err)
		}
	}
	return nil
}

func applySetting(flag *pflag.Flag, value any, home string) error {
	if flag == nil {
		return errors.New(`there is no such setting; the keys are the names of the flags of "serve"`)
	}
	values, isList := value.([]any)
	if _, takesList := flag.Value.(pflag.SliceValue); isList && !takesList {
		return errors.New("it takes one value, not a list")
	} else if !isList {
		values = []any{value}
	}
	for _, value := range values {
		switch value.(type) {
		case string, int64, float64, bool:
		default:
			return errors.New("it takes text, a number, true or false")
		}
		text := fmt.Sprint(value)
		if kind, _ := pflag.UnquoteUsage(flag); (kind == "PATH" || kind == "FILE") && text != "" && !filepath.IsAbs(text) && !archive.IsURL(text) {
			text = filepath.Join(home, text)
		}
		if err := flag.Value.Set(text); err != nil && flag.Value.Type() == "duration" {
			return fmt.Errorf(`%.60q is not a valid duration; give it in h, m or s, such as "720h"`, text)
		} else if err != nil {
			return fmt.Errorf("%.60q is not a valid %s", text, flag.Value.Type())
		}
	}
	return nil
}
