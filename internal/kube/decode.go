package kube

import (
	"bytes"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
)

// A hook is over too soon to repay setting up JSON for a type as large as a pod,
// so the reads that every hook makes prefer protobuf.
const (
	acceptJSON     = "application/json"
	acceptProtobuf = runtime.ContentTypeProtobuf + "," + acceptJSON

	asMeta         = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	asMetaList     = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	acceptMeta     = acceptJSON + asMeta
	acceptMetaList = runtime.ContentTypeProtobuf + asMetaList + "," + acceptJSON + asMetaList

	protobufMagic = "k8s\x00"
)

// decode reads an answer in either encoding.
func decode[T any](ref Ref, body []byte) (*T, error) {
	value := new(T)
	if err := unmarshal(body, value); err != nil {
		return nil, fmt.Errorf("cannot parse %s: %w", ref, err)
	}
	return value, nil
}

func unmarshal(body []byte, into any) error {
	wrapped, isProtobuf := bytes.CutPrefix(body, []byte(protobufMagic))
	message, ok := into.(interface{ Unmarshal([]byte) error })
	if !isProtobuf || !ok {
		return json.Unmarshal(body, into)
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(wrapped); err != nil {
		return err
	}
	return message.Unmarshal(envelope.Raw)
}
