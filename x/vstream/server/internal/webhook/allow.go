package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxURLBytes = 2048

// AllowList is where webhooks may go. Its zero value allows nothing.
//
// Whoever chooses a URL may control its name's DNS too. So a name allows only public
// addresses, and the list is checked on each address as it is dialled.
type AllowList []rule

type rule struct {
	name    string // in lower case; with a leading dot it stands for all names below
	network netip.Prefix
	port    uint16 // 0 is any
}

var hostName = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]+\.)*[a-z0-9_-]*[a-z][a-z0-9_-]*$`)

// ParseAllowList reads names such as *.example.com and IP addresses, each with a port or
// without, and networks such as 10.1.0.0/16.
func ParseAllowList(entries []string) (list AllowList, err error) {
	for _, entry := range entries {
		r, ok := parseRule(strings.ToLower(strings.TrimSpace(entry)))
		if !ok {
			return nil, fmt.Errorf("webhook-allow %.100q is not a host such as hooks.example.com, *.example.com or 10.1.2.3:8080, or a network such as 10.1.0.0/16", entry)
		}
		list = append(list, r)
	}
	return list, nil
}

func parseRule(text string) (r rule, ok bool) {
	if network, err := netip.ParsePrefix(text); err == nil {
		return rule{network: network.Masked()}, true
	}
	if host, port, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if text, r.port = host, uint16(number); err != nil || number == 0 {
			return r, false
		}
	}
	if address, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		r.network = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
		return r, true
	}
	text = strings.TrimSuffix(text, ".")
	r.name = strings.TrimPrefix(text, "*")
	return r, hostName.MatchString(text)
}

func (r rule) names(host string, port uint16) bool {
	if strings.Contains(host, ":") { // an IPv6 address, whose zone may end like any name
		return false
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	return r.hasPort(port) && r.name != "" && (host == r.name || r.name[0] == '.' && strings.HasSuffix(host, r.name))
}

func (r rule) hasPort(port uint16) bool { return r.port == 0 || r.port == port }

// notPublic are networks that the standard library does not call private, but that lead inward.
var notPublic = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("::/96"), netip.MustParsePrefix("64:ff9b::/32"), netip.MustParsePrefix("2001::/32"),
	netip.MustParsePrefix("2002::/16"), netip.MustParsePrefix("fec0::/10"),
}

func isPublic(address netip.Addr) bool {
	return address.IsGlobalUnicast() && !address.IsPrivate() &&
		!slices.ContainsFunc(notPublic, func(network netip.Prefix) bool { return network.Contains(address) })
}

// allow checks an address to which a URL's host has led.
func (l AllowList) allow(host string, dialled netip.AddrPort) error {
	address, port := dialled.Addr().Unmap().WithZone(""), dialled.Port()
	for _, r := range l {
		if r.hasPort(port) && r.network.Contains(address) ||
			r.names(host, port) && (isPublic(address) || r.name == "localhost" && address.IsLoopback()) {
			return nil
		}
	}
	return fmt.Errorf("the server's webhook-allow does not allow %s; a private address must be listed by its number or network", netip.AddrPortFrom(address, port))
}

// Check refuses a URL that is malformed, or that the list does not allow at present.
func (l AllowList) Check(ctx context.Context, address string) error {
	u, err := url.Parse(address)
	switch {
	case len(address) > maxURLBytes:
		return fmt.Errorf("it is longer than the limit of %d bytes", maxURLBytes)
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return errors.New("it must be a URL such as https://hooks.example.com/vstream")
	case u.User != nil:
		return errors.New("it must have no user or password, since others can see it; the signature authenticates each request")
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", cmp.Or(u.Port(), u.Scheme))
	if err != nil {
		return errors.New("its port must be 1 to 65535")
	}
	if slices.ContainsFunc(l, func(r rule) bool { return r.names(u.Hostname(), uint16(port)) }) {
		return nil
	}
	if slices.ContainsFunc(l, func(r rule) bool { return r.name == "" }) {
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", u.Hostname()) // A name that leads nowhere is refused like any other.
		for _, address := range addresses {
			if l.allow(u.Hostname(), netip.AddrPortFrom(address, uint16(port))) == nil {
				return nil
			}
		}
	}
	return fmt.Errorf("the server may not call %.100s; its operator names the hosts with --webhook-allow", u.Host)
}
