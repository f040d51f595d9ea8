// Command faultproxy runs the proxy of package faultproxy for tests that are not
// written in Go.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
)

const usage = `Usage: faultproxy [flags] NODE_URL...

Runs a proxy that misbehaves on command in front of CometBFT nodes, on loopback.
It prints {"proxy": URL, "control": URL} on one line when it is ready.

Example:
  faultproxy -control-port 9001 http://127.0.0.1:26657 &
  curl 127.0.0.1:9001/faults
  curl 127.0.0.1:9001/faults -d '{"name": "change-value", "answers": "unproved"}'
  curl 127.0.0.1:9001/counts
  curl 127.0.0.1:9001/faults -X DELETE

Flags:
`

func main() {
	port := flag.Int("port", 0, "the proxy's port (default: a free one)")
	controlPort := flag.Int("control-port", 0, "the control endpoint's port (default: a free one)")
	untilEOF := flag.Bool("until-eof", false, "exit when standard input closes, so as not to outlive a test")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}
	if *untilEOF {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(0)
		}()
	}
	fmt.Fprintln(os.Stderr, serve(*port, *controlPort, flag.Args()))
	os.Exit(1)
}

// serve returns only if it fails.
func serve(port, controlPort int, upstreams []string) error {
	proxy, err := faultproxy.Listen(port, upstreams...)
	if err != nil {
		return err
	}
	defer proxy.Close()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: controlPort})
	if err != nil {
		return err
	}
	urls := map[string]string{"proxy": proxy.URL(), "control": "http://" + listener.Addr().String()}
	if err := json.NewEncoder(os.Stdout).Encode(urls); err != nil {
		return err
	}
	return (&http.Server{Handler: proxy.Control(), ReadHeaderTimeout: time.Minute}).Serve(listener)
}
