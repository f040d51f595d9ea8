package soak

import (
	"math/rand/v2"
	"strings"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
)

// What a provider does to anybody.
var providerFaults = []faultproxy.Fault{
	{Name: faultproxy.TooManyRequests},
	{Name: faultproxy.TooManyRequests, Index: 1},
	{Name: faultproxy.TooManyRequests, Method: "/store/vstream/key,block_results,/v1/history,/v1/subscribe"},
	{Name: faultproxy.RateError, Method: "abci_query"},
	{Name: faultproxy.RateErrorAlone},
	{Name: faultproxy.TokenBucket, Index: 5},
	{Name: faultproxy.PaymentRequired},
	{Name: faultproxy.ErrorPage},
	{Name: faultproxy.ErrorPage, Status: 404},
	{Name: faultproxy.UnknownError, Method: "abci_query"},
	{Name: faultproxy.Forbidden, Method: "block_results,subscribe"},
	{Name: faultproxy.DiscardResults},
	{Name: faultproxy.LateResults, Millis: 500},
	{Name: faultproxy.DropEvents},
	{Name: faultproxy.RefuseBatch, Index: 2},
	{Name: faultproxy.CapReply, Index: 4000},
	{Name: faultproxy.CacheReplies},
	{Name: faultproxy.CacheInfo},
	{Name: faultproxy.BalanceAtRandom},
	{Name: faultproxy.LoseReply},
}

// What it also does to a publisher.
var mempoolFaults = []faultproxy.Fault{
	{Name: faultproxy.LoseTx},
	{Name: faultproxy.HoldTx},
	{Name: faultproxy.RepeatTx, Millis: 400},
	{Name: faultproxy.RefuseTx},
	{Name: faultproxy.LoseReply, Method: "broadcast_tx_sync"},
}

// provide returns a URL for the service to reach an address by, through a link and a provider
// that become the service's. When the provider balances, it also asks the others.
func (c *campaign) provide(s *service, address string, others ...string) string {
	upstreams := []string{"http://" + address}
	for _, other := range others {
		upstreams = append(upstreams, "http://"+other)
	}
	provider := faultproxy.Start(c.t, upstreams...)
	s.providers, c.providers = append(s.providers, provider), append(c.providers, provider)
	return c.linkFrom(s, strings.TrimPrefix(provider.URL(), "http://"))
}

// nodeProviders has a provider for each node. That of the node with all history may also ask one that prunes.
func (c *campaign) nodeProviders(s *service) (urls []string) {
	for _, n := range c.nodes[:validators] {
		urls = append(urls, c.provide(s, n.rpc))
	}
	return append(urls, c.provide(s, c.nodes[validators].rpc, c.nodes[0].rpc))
}

func (c *campaign) serverProviders(s *service) (urls []string) {
	for _, server := range c.servers {
		urls = append(urls, c.provide(s, server.address))
	}
	return urls
}

// drawProviderFault returns a fault of all the service's providers, or of only one. It is not
// undone, but lasts for up to eight seconds, so that it meets a service that others have set back.
func drawProviderFault(s *service, random *rand.Rand) fault {
	choices, providers := providerFaults, s.providers
	if s.publishes && random.IntN(2) == 0 {
		choices = mempoolFaults
	}
	if one := random.IntN(3 * len(providers)); one < len(providers) {
		providers = providers[one : one+1]
	}
	f := choices[random.IntN(len(choices))]
	f.ForMillis = 2000 + random.IntN(6000)
	return fault{"provider: " + string(f.Name), func(*service, *rand.Rand) func() {
		for _, provider := range providers {
			provider.Set(f)
		}
		return func() {}
	}}
}

func (c *campaign) clearProviders() {
	for _, provider := range c.providers {
		provider.Clear()
	}
}

// providerFaultsFired counts the requests that each kind of fault made a difference to.
func (c *campaign) providerFaultsFired() map[faultproxy.Name]int {
	fired := map[faultproxy.Name]int{}
	for _, provider := range c.providers {
		for name, count := range provider.Counts().Fired {
			fired[name] += count
		}
	}
	return fired
}
