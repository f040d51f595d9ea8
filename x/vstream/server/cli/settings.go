package cli

import (
	"cmp"

	"github.com/spf13/pflag"

	"github.com/cosmos/cosmos-sdk/client/flags"

	"github.com/vstream-zone/vstream/x/internal/cmdline"
	"github.com/vstream-zone/vstream/x/vstream/server"
)

const (
	flagServer = "server"
	// shownHome stands for the home in the defaults that help shows.
	shownHome = "HOME"
)

// HomeConfig returns the defaults for a home, with its config/server.toml applied. Of
// the reader's settings it has only the nodes and servers that the file names, and how
// config/reader.toml says that they are reached.
func HomeConfig(home string) (server.Config, error) {
	config, err := loadConfig(home, new(pflag.FlagSet))
	if err != nil {
		return config, err
	}
	settings, err := cmdline.ReadSettings(home)
	if err != nil {
		return config, err
	}
	reader := &config.Reader
	connection, err := settings.Connection(home, reader.Nodes, reader.Servers)
	reader.Headers, reader.RootCAs, reader.RequestTimeout = connection.Headers, connection.RootCAs, connection.RequestTimeout
	return config, err
}

// loadConfig applies config/server.toml, and then the server's own flags that were given.
func loadConfig(home string, given *pflag.FlagSet) (server.Config, error) {
	config := server.DefaultConfig(home)
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(set)
	keys := pflag.NewFlagSet("", pflag.ContinueOnError)
	keys.AddFlagSet(set)
	keys.StringArrayVar(&config.Reader.Nodes, flags.FlagNode, nil, "")
	keys.StringArrayVar(&config.Reader.Servers, flagServer, nil, "")
	_, err := cmdline.LoadSettings(home, "server.toml", keys)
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
