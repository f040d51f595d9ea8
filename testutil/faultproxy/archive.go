package faultproxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	abci "github.com/cometbft/cometbft/abci/types"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"
	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const protobufType = "application/x-protobuf"

// archiveEditor applies the lies about cells, proofs and headers to a stream server's
// reply. It puts each part as a node would have sent it, so that the same code tells them.
type archiveEditor struct {
	proxy    *Proxy
	upstream string
}

// editArchiveReply returns the reply to a call that was made in protobuf, with the lies that are on.
func (p *Proxy) editArchiveReply(upstream, path string, request, reply []byte) ([]byte, error) {
	e := archiveEditor{p, upstream}
	switch path {
	case routeProofs:
		return editMessages(request, reply, e.proofs)
	case routePath:
		return editMessages(request, reply, e.path)
	case routeAncestry:
		return editMessages(request, reply, e.ancestry)
	case routeHistory:
		return editMessages(request, reply, e.history)
	case "/v1/light_block":
		return editMessages(request, reply, e.lightBlock)
	case "/v1/streams":
		return editMessages(request, reply, e.streams)
	}
	return reply, nil
}

type messagePointer[T any] interface {
	*T
	message
}

func editMessages[Req, Res any, ReqPtr messagePointer[Req], ResPtr messagePointer[Res]](request, reply []byte, edit func(ReqPtr, ResPtr) error) ([]byte, error) {
	req, res := ReqPtr(new(Req)), ResPtr(new(Res))
	if err := cmp.Or(req.Unmarshal(request), res.Unmarshal(reply)); err != nil {
		return nil, err
	}
	if err := edit(req, res); err != nil {
		return nil, err
	}
	return res.Marshal()
}

// editAs edits a result as the answer to a node's call. A fault that makes the call fail empties it.
func editAs[T any](e archiveEditor, c *call, result *T) (err error) {
	if !slices.ContainsFunc(editors(), func(fault editor) bool { return e.proxy.active(fault.name, c) != nil }) {
		return nil
	}
	x := &exchange{proxy: e.proxy, upstream: e.upstream, call: c, toServer: true}
	if x.answer.Result, err = cmtjson.Marshal(result); err != nil {
		return err
	}
	if err := x.edit(); err != nil {
		return err
	}
	if *result = *new(T); x.answer.Error != nil {
		return x.answer.Error
	}
	return cmtjson.Unmarshal(x.answer.Result, result)
}

func (e archiveEditor) query(id string, prove bool, res *abci.ResponseQuery) error {
	res.Key = types.StreamKey(id)
	query := abci.RequestQuery{Path: pathStore, Data: res.Key, Height: res.Height, Prove: prove}
	result := coretypes.ResultABCIQuery{Response: *res}
	err := editAs(e, &call{Method: methodQuery, height: res.Height, query: query}, &result)
	*res = result.Response
	return err
}

func asQueryResponse(height int64, proof serverv1.Proof) *abci.ResponseQuery {
	res := &abci.ResponseQuery{Height: height, Value: proof.Value, ProofOps: new(cmtcrypto.ProofOps)}
	for _, op := range proof.Ops {
		res.ProofOps.Ops = append(res.ProofOps.Ops, cmtcrypto.ProofOp(op))
	}
	return res
}

func (e archiveEditor) proofs(req *serverv1.ProofsRequest, res *serverv1.ProofsResponse) error {
	keys := slices.Concat(req.Ids, req.Keys)
	for i := range min(len(keys), len(res.Proofs)) {
		answer := asQueryResponse(req.Height, res.Proofs[i])
		if err := e.query(keys[i], true, answer); err != nil {
			return err
		}
		res.Proofs[i] = serverv1.Proof{Value: answer.Value}
		for _, op := range answer.ProofOps.GetOps() {
			res.Proofs[i].Ops = append(res.Proofs[i].Ops, serverv1.ProofOp(op))
		}
	}
	return e.editLog(req.Height, res)
}

func (e archiveEditor) streams(_ *serverv1.StreamsRequest, res *serverv1.StreamsResponse) error {
	if f := e.proxy.active(HideStream, &call{Method: "/v1/streams"}); f != nil {
		res.Streams = slices.DeleteFunc(res.Streams, func(head types.StreamHead) bool { return f.coversStream(head.ID) && e.proxy.fire(f) })
	}
	return nil
}

// history treats each cell as the unproved answer at its own height.
func (e archiveEditor) history(req *serverv1.HistoryRequest, res *serverv1.HistoryResponse) error {
	for i, cell := range res.Cells {
		head, err := types.DecodeHead(req.Stream, cell)
		if err != nil {
			return err
		}
		answer := &abci.ResponseQuery{Height: head.Height, Value: cell}
		if err := e.query(req.Stream, false, answer); err != nil {
			return err
		}
		res.Cells[i] = answer.Value
	}
	e.editPagePath(req, res)
	return nil
}

func (e archiveEditor) lightBlock(req *serverv1.LightBlockRequest, res *serverv1.LightBlockResponse) error {
	if len(res.ValidatorSet) == 0 { // a lie may need the set that the caller has
		if err := e.call("/v1/light_block", &serverv1.LightBlockRequest{Height: req.Height}, res); err != nil {
			return err
		}
	}
	commit, validators, err := asNodeResults(res)
	if err == nil {
		err = editAs(e, &call{Method: methodCommit, height: req.Height}, commit)
	}
	if err == nil {
		err = editAs(e, &call{Method: methodValidators, height: req.Height}, validators)
	}
	if err != nil {
		return err
	}
	set, err := cmttypes.NewValidatorSet(validators.Validators).ToProto()
	if err != nil {
		return err
	}
	if res.ValidatorSet, err = set.Marshal(); err != nil {
		return err
	}
	res.SignedHeader, err = commit.SignedHeader.ToProto().Marshal()
	return err
}

func asNodeResults(res *serverv1.LightBlockResponse) (*coretypes.ResultCommit, *coretypes.ResultValidators, error) {
	encoded := cmtproto.LightBlock{SignedHeader: new(cmtproto.SignedHeader), ValidatorSet: new(cmtproto.ValidatorSet)}
	if err := cmp.Or(encoded.SignedHeader.Unmarshal(res.SignedHeader), encoded.ValidatorSet.Unmarshal(res.ValidatorSet)); err != nil {
		return nil, nil, err
	}
	block, err := cmttypes.LightBlockFromProto(&encoded)
	if err != nil {
		return nil, nil, err
	}
	set := block.ValidatorSet
	return &coretypes.ResultCommit{SignedHeader: *block.SignedHeader},
		&coretypes.ResultValidators{BlockHeight: block.Height, Validators: set.Validators, Count: set.Size(), Total: set.Size()}, nil
}

// ask answers a node's call, which a lie makes for its material, from the server.
func (e archiveEditor) ask(method string, params any) (a answer, err error) {
	c := call{Method: method}
	if c.Params, err = json.Marshal(params); err != nil {
		return a, err
	}
	c.readParams()
	var result any
	switch method {
	case methodQuery:
		// What a server does not give, such as another store or a key that is no stream's, is refused.
		query := coretypes.ResultABCIQuery{Response: abci.ResponseQuery{Code: 1}}
		var res serverv1.ProofsResponse
		key := string(bytes.TrimPrefix(c.query.Data, types.StreamKey("")))
		if c.query.Path == pathStore && e.call(routeProofs, &serverv1.ProofsRequest{Height: c.height, Keys: []string{key}}, &res) == nil {
			query.Response = *asQueryResponse(c.height, res.Proofs[0])
		}
		result = query
	case methodValidators:
		var res serverv1.LightBlockResponse
		if err := e.call("/v1/light_block", &serverv1.LightBlockRequest{Height: c.height}, &res); err != nil {
			return a, err
		}
		if _, result, err = asNodeResults(&res); err != nil {
			return a, err
		}
	default:
		return a, fmt.Errorf("this fault needs %s, which a stream server does not have", method)
	}
	a.Result, err = cmtjson.Marshal(result)
	return a, err
}

func (e archiveEditor) call(path string, req, res message) error {
	body, err := req.Marshal()
	if err != nil {
		return err
	}
	post, err := http.NewRequestWithContext(e.proxy.ctx, http.MethodPost, e.upstream+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	post.Header.Set("Content-Type", protobufType)
	post.Header.Set("Accept", protobufType)
	reply, err := e.proxy.client.Do(post)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if body, err = io.ReadAll(reply.Body); err != nil || reply.StatusCode != http.StatusOK {
		return cmp.Or(err, errors.New(string(body)))
	}
	return res.Unmarshal(body)
}
