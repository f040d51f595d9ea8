package cmdline

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// ReaderFile holds a home's [Settings].
const ReaderFile = "reader.toml"

// Settings are what config/reader.toml in a home holds, as it was typed.
type Settings struct {
	Nodes          []string `toml:"nodes"           comment:"RPC addresses to read from. With no source here, the node of client.toml is used."`
	Servers        []string `toml:"servers"         comment:"HTTP addresses of stream servers to read from, beside the nodes or in their place."`
	Witnesses      []string `toml:"witnesses"       comment:"RPC addresses, one of which must confirm each new header."`
	TrustingPeriod string   `toml:"trusting-period" comment:"How long a header vouches for later ones, such as \"336h\". Keep it below the unbonding time."`
	MaxAge         string   `toml:"max-age"         comment:"How old the newest header may be for \"latest\", such as \"30s\". Empty is no limit."`

	RequestTimeout string              `toml:"request-timeout,omitempty" comment:"How long a node or server has for one request, such as \"30s\"."`
	CAFile         string              `toml:"ca-file,omitempty"         comment:"A PEM file of certificate authorities to trust beside the system's."`
	Headers        map[string][]string `toml:"headers,omitempty"         comment:"For each address, the headers that it is sent, as \"Name: value\"."`
}

// ReadSettings returns a home's settings, which are empty if it has none.
func ReadSettings(home string) (s Settings, _ error) {
	keys := pflag.NewFlagSet("", pflag.ContinueOnError)
	keys.StringArrayVar(&s.Nodes, "nodes", nil, "")
	keys.StringArrayVar(&s.Servers, "servers", nil, "")
	keys.StringArrayVar(&s.Witnesses, "witnesses", nil, "")
	keys.Var((*durationText)(&s.TrustingPeriod), "trusting-period", "")
	keys.Var((*durationText)(&s.MaxAge), "max-age", "")
	keys.Var((*durationText)(&s.RequestTimeout), flagRequestTimeout, "")
	keys.StringVar(&s.CAFile, flagCAFile, "", "")
	keys.Var((*headerTable)(&s.Headers), "headers", "")
	_, err := LoadSettings(home, ReaderFile, keys)
	return s, err
}

// Duration returns one of the durations that [ReadSettings] has checked, or 0 for an empty one.
func Duration(text string) time.Duration {
	duration, _ := ParseDuration(text)
	return duration
}

// durationText is empty, or a duration that is not negative.
type durationText string

func (d *durationText) String() string { return string(*d) }
func (*durationText) Type() string     { return "duration" }

func (d *durationText) Set(text string) error {
	if duration, err := ParseDuration(text); text != "" && (err != nil || duration < 0) {
		return badDuration(text)
	}
	*d = durationText(text)
	return nil
}

// headerTable is the one setting that is a TOML table.
type headerTable map[string][]string

var errHeaderTable = errors.New(`each line under [headers] is like "https://rpc.example.com" = ["Name: value"], and other settings stand above it`)

func (*headerTable) String() string   { return "" }
func (*headerTable) Type() string     { return "table" }
func (*headerTable) Set(string) error { return errHeaderTable }

func (h *headerTable) read(value any) error {
	table, ok := value.(map[string]any)
	if !ok {
		return errHeaderTable
	}
	*h = headerTable{}
	for address, value := range table {
		lines, isList := value.([]any)
		if !isList {
			lines = []any{value}
		}
		for _, line := range lines {
			text, isText := line.(string)
			if !isText || !strings.ContainsAny(address, ".:$") {
				return errHeaderTable
			}
			(*h)[address] = append((*h)[address], text)
		}
	}
	return nil
}
