package cmdline

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"

	"github.com/vstream-zone/vstream/x/internal/textfile"
)

const maxSettingsBytes = 1 << 20

// SettingsPath returns where a home keeps a settings file.
func SettingsPath(home, name string) string { return filepath.Join(home, "config", name) }

// LoadSettings gives each key of a home's TOML file to the flag of that name, and reports
// whether there is such a file. A relative PATH or FILE starts at the home.
func LoadSettings(home, name string, keys *pflag.FlagSet) (found bool, _ error) {
	path := SettingsPath(home, name)
	raw, err := textfile.Read(path, maxSettingsBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return true, err
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(raw))
	var settings map[string]any
	if err := toml.Unmarshal([]byte(text), &settings); err != nil {
		if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := malformed.Position()
			path = fmt.Sprintf("%s, line %d", path, line)
			if lines := strings.Split(text, "\n"); line <= len(lines) && strings.Contains(lines[line-1], "\u00a0") {
				path += " has a no-break space, as text pasted from a page may"
			}
		}
		return true, fmt.Errorf("%s: %s", path, redact(err.Error()))
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		flag := keys.Lookup(strings.ToLower(key))
		if flag == nil {
			var known []string
			keys.VisitAll(func(flag *pflag.Flag) { known = append(known, flag.Name) })
			return true, fmt.Errorf("%s: there is no such setting as %.60q; there are %s", path, redact(key), strings.Join(known, ", "))
		}
		if err := applySetting(flag, settings[key], home); err != nil {
			return true, fmt.Errorf("%s: %s: %w", path, key, err)
		}
	}
	return true, nil
}

func applySetting(flag *pflag.Flag, value any, home string) error {
	if table, ok := flag.Value.(*headerTable); ok {
		return table.read(value)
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
		if kind, _ := pflag.UnquoteUsage(flag); (kind == "PATH" || kind == "FILE") && !strings.Contains(text, "://") {
			text = inHome(home, text)
		}
		if flag.Value.Type() == "duration" {
			text = inHours(text)
		}
		if err := flag.Value.Set(text); err != nil && flag.Value.Type() == "duration" {
			return badDuration(text)
		} else if err != nil {
			return fmt.Errorf("%.60q is not a valid %s", text, flag.Value.Type())
		}
	}
	return nil
}

func inHome(home, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(home, path)
}

func badDuration(text string) error {
	return fmt.Errorf(`%.60q is not a valid duration; give it in d, h, m or s, such as "30d"`, text)
}
