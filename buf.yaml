version: v2
modules:
  - path: proto
    lint:
      use: [STANDARD, COMMENTS]
      # The SDK's conventions: services named Msg and Query, requests named MsgX and QueryXRequest.
      except: [SERVICE_SUFFIX, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]
    breaking:
      use: [FILE]
  # Imports, copied from the Go module cache by scripts/protogen.sh.
  - path: build/proto-imports
    lint:
      ignore: [build/proto-imports]
    breaking:
      ignore: [build/proto-imports]
