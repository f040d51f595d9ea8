// Command verifier checks a webhook's signature with the Standard Webhooks project's own
// library. It is a module of its own, so that chains which import vstream don't inherit that.
//
// Its argument is the secret, and its input an HTTP request. It fails if the signature is wrong.
package main

import (
	"bufio"
	"io"
	"log"
	"net/http"
	"os"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

func main() {
	if err := verify(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func verify(secret string) error {
	request, err := http.ReadRequest(bufio.NewReader(os.Stdin))
	if err != nil {
		return err
	}
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return err
	}
	webhook, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return err
	}
	return webhook.Verify(body, request.Header)
}
