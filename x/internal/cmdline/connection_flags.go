package cmdline

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	flagHeader         = "header"
	flagCAFile         = "ca-file"
	flagRequestTimeout = "request-timeout"
)

// connectionFlags is what a command line says about connections. It is the value of --header.
type connectionFlags struct {
	cmd       *cobra.Command
	addresses []string            // in the order given
	headers   map[string][]string // by the address before them, or under "" if none was
	caFile    string
	timeout   time.Duration
}

// AddConnectionFlags gives a command --header, --ca-file and --request-timeout, unless it has
// them, for the addresses in the flags that are named. [ReadConnection] reads them.
func AddConnectionFlags(cmd *cobra.Command, addressFlags ...string) {
	given := connectionFlagsOf(cmd)
	if given == nil {
		given = &connectionFlags{cmd: cmd, headers: map[string][]string{}}
		// Among the persistent flags they yield to a caller's own of the same names, and don't clash.
		set := cmd.PersistentFlags()
		set.Var(given, flagHeader, "send the header `'Name: value'` to the address before it, or to the only one; it may repeat")
		set.StringVar(&given.caFile, flagCAFile, "", "trust the certificate authorities in this PEM `FILE` too")
		set.DurationVar(&given.timeout, flagRequestTimeout, 0, "how long a node or server has for a small request (default: 10s to 30s, by command)")
		// A header without its quotes leaves the key among the arguments, whose errors would show it.
		if checkArgs := cmd.Args; checkArgs != nil {
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if err := cmp.Or(given.check(), checkArgs(cmd, args)); err != nil {
					return Usage(err)
				}
				return nil
			}
		}
	}
	for _, name := range addressFlags {
		flag := cmd.Flags().Lookup(name)
		flag.Value, flag.DefValue = addressFlag{flag.Value, given}, strings.TrimSuffix(flag.DefValue, "[]") // or the help would show an empty list
	}
}

func connectionFlagsOf(cmd *cobra.Command) (given *connectionFlags) {
	if flag := cmd.PersistentFlags().Lookup(flagHeader); flag != nil {
		given, _ = flag.Value.(*connectionFlags)
	}
	return given
}

// ReadConnection is [Settings.Connection] for the command's home, with the environment over the
// settings, and the flags of [AddConnectionFlags] over both.
func ReadConnection(cmd *cobra.Command, addresses ...[]string) (Connection, error) {
	settings, err := ReadSettings(Home(cmd))
	if err != nil {
		return Connection{}, err
	}
	given := connectionFlagsOf(cmd)
	if given == nil {
		return settings.Connection(Home(cmd), addresses...)
	}
	for _, name := range []string{flagHeader, flagCAFile, flagRequestTimeout} {
		if flag, value := cmd.PersistentFlags().Lookup(name), os.Getenv(given.variable(name)); !flag.Changed && value != "" {
			if cmd.PersistentFlags().Set(name, value) != nil { // only a duration can fail
				return Connection{}, Usage(fmt.Errorf("%s: %w", given.variable(name), badDuration(value)))
			}
		}
	}
	if err := given.check(); err != nil {
		return Connection{}, err
	}
	all := slices.Compact(slices.Sorted(slices.Values(append(slices.Concat(addresses...), given.addresses...))))
	if len(given.headers[""]) > 0 && len(all) > 1 {
		return Connection{}, Usage(fmt.Errorf("a header from %s, or with no address before it, could be meant for any of %d addresses; "+
			"put --header after its address, or the header under [headers] in %s", given.variable(flagHeader), len(all), SettingsPath(Home(cmd), ReaderFile)))
	}
	return settings.connection(Home(cmd), given, addresses)
}

// variable names the environment variable that stands for a flag, as the SDK does.
func (c *connectionFlags) variable(flag string) string {
	return strings.ToUpper(strings.ReplaceAll(c.cmd.Root().Name()+"_"+flag, "-", "_"))
}

func (c *connectionFlags) check() error {
	for _, lines := range c.headers {
		if _, err := parseHeaders(lines); err != nil {
			return Usage(fmt.Errorf("--%s: %w", flagHeader, err))
		}
	}
	if c.timeout < 0 {
		return Usage(errors.New("--" + flagRequestTimeout + " must not be negative"))
	}
	return nil
}

func (*connectionFlags) String() string { return "" }
func (*connectionFlags) Type() string   { return "headerArray" } // by "Array", completion offers it again

// Set refuses nothing, since pflag would quote it. The environment's header has no place in
// the command line, although it is set after the last address.
func (c *connectionFlags) Set(line string) error {
	address := ""
	if len(c.addresses) > 0 && line != os.Getenv(c.variable(flagHeader)) {
		address = c.addresses[len(c.addresses)-1]
	}
	c.headers[address] = append(c.headers[address], line)
	return nil
}

// addressFlag notes the order in which addresses are given.
type addressFlag struct {
	pflag.Value
	given *connectionFlags
}

func (a addressFlag) Set(address string) error {
	a.given.addresses = append(a.given.addresses, address)
	return a.Value.Set(address)
}

// Type hides a single --node from the SDK, which would make a client of its own for it, and
// quote an address that it cannot parse.
func (a addressFlag) Type() string {
	if kind := a.Value.Type(); kind != "string" {
		return kind
	}
	return "URL"
}
