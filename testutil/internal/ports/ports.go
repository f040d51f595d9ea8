// Package ports hands out ranges of loopback ports to tests in any number of processes.
package ports

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

// The ranges lie below the ports that systems give to outgoing connections, and below CometBFT's
// usual ones, so a port stays free while its node restarts.
const (
	first     = 10_000
	rangeSize = 50
	ranges    = 320
)

// Reserve returns the first of 49 free ports on 127.0.0.1. No other caller gets them until the
// reservation, a listener on the port after them, is closed.
func Reserve() (base int, reservation io.Closer, err error) {
	for _, index := range rand.Perm(ranges) {
		base := first + index*rangeSize
		reservation, err := listen(base + rangeSize - 1)
		if err != nil {
			continue
		}
		if free(base, base+rangeSize-1) {
			return base, reservation, nil
		}
		_ = reservation.Close()
	}
	return 0, nil, errors.New("no free range of loopback ports")
}

func free(from, to int) bool {
	for port := from; port < to; port++ {
		probe, err := listen(port)
		if err != nil || probe.Close() != nil {
			return false
		}
	}
	return true
}

func listen(port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}
