package publish

import (
	"context"
	"fmt"
)

// Encoder turns a value into the bytes of an entry. The codecs of package client,
// such as client.JSON[T](), are encoders. With [Publisher.Resume], equal values must
// give equal bytes.
type Encoder[T any] interface {
	Encode(T) ([]byte, error)
}

// TypedStream is a [Stream] of values of one type. If a value of a call does not
// encode, none of them is sent.
type TypedStream[T any] struct {
	stream  *Stream
	encoder Encoder[T]
}

// Typed returns a view of a stream that encodes its values.
func Typed[T any](stream *Stream, encoder Encoder[T]) TypedStream[T] {
	return TypedStream[T]{stream: stream, encoder: encoder}
}

// UpdateState is [Stream.UpdateState].
func (t TypedStream[T]) UpdateState(ctx context.Context, values ...T) (uint64, error) {
	encoded, err := t.encode(values...)
	if err != nil {
		return t.stream.Sequence(), err
	}
	return t.stream.UpdateState(ctx, encoded...)
}

// Finish is [Stream.Finish].
func (t TypedStream[T]) Finish(ctx context.Context, value T) (uint64, error) {
	encoded, err := t.encode(value)
	if err != nil {
		return t.stream.Sequence(), err
	}
	return t.stream.Finish(ctx, encoded[0])
}

// Fail is [Stream.Fail]. A reason is not a value, and is not encoded.
func (t TypedStream[T]) Fail(ctx context.Context, reason []byte) (uint64, error) {
	return t.stream.Fail(ctx, reason)
}

// Fork is [Stream.Fork].
func (t TypedStream[T]) Fork(ctx context.Context, parent string, parentSequence uint64, value T, more ...T) (uint64, error) {
	encoded, err := t.encode(append([]T{value}, more...)...)
	if err != nil {
		return t.stream.Sequence(), err
	}
	return t.stream.Fork(ctx, parent, parentSequence, encoded[0], encoded[1:]...)
}

func (t TypedStream[T]) encode(values ...T) ([][]byte, error) {
	encoded := make([][]byte, len(values))
	for i, value := range values {
		var err error
		if encoded[i], err = t.encoder.Encode(value); err != nil {
			return nil, fmt.Errorf("encoding value %d: %w", i+1, err)
		}
	}
	return encoded, nil
}
