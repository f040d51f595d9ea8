package gate

import (
	"net/netip"
	"slices"
	"strings"
)

// Proxies are the peers whose X-Forwarded-For counts.
type Proxies []netip.Prefix

func (p Proxies) include(address netip.Addr) bool {
	return slices.ContainsFunc(p, func(proxy netip.Prefix) bool { return proxy.Contains(address) })
}

// Client names whom a request counts against: an IPv4 address, or an IPv6 /64. Of
// X-Forwarded-For only the last entry is the proxy's own word: the client can write the others.
func (p Proxies) Client(peer string, forwardedFor []string) string {
	address := parseAddress(peer)
	if len(forwardedFor) > 0 && p.include(address) {
		entries := forwardedFor[len(forwardedFor)-1]
		if forwarded := parseAddress(entries[strings.LastIndexByte(entries, ',')+1:]); forwarded.IsValid() {
			address = forwarded
		}
	}
	if address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}

// parseAddress reads an IP address with or without a port.
func parseAddress(text string) netip.Addr {
	text = strings.TrimSpace(text)
	address, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		address = withPort.Addr()
	}
	return address.Unmap().WithZone("")
}
