module github.com/vstream-zone/vstream/x/vstream/server/internal/listeners/testdata/verifier

go 1.26.0

require github.com/standard-webhooks/standard-webhooks/libraries v1.3.0
