package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// encryptions are the values of 's3.sse.type'.
var encryptions = map[string]types.ServerSideEncryption{
	"": "", "none": "", "s3": types.ServerSideEncryptionAes256,
	"kms": types.ServerSideEncryptionAwsKms, "dsse-kms": types.ServerSideEncryptionAwsKmsDsse,
}

func (s *Store) putInput(path string, content io.Reader) *sdk.PutObjectInput {
	in := &sdk.PutObjectInput{Body: content, SSEKMSKeyId: optional(s.properties["s3.sse.key"]),
		ServerSideEncryption: encryptions[strings.ToLower(s.properties["s3.sse.type"])]}
	in.Bucket, in.Key = split(path)
	return in
}

// Put stores an object whole, or not at all.
func (s *Store) Put(ctx context.Context, path string, content io.ReaderAt, size int64) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	in := s.putInput(path, io.NewSectionReader(content, 0, size))
	if size > s.partSize {
		return explain(path, s.putParts(ctx, client, in, content, size))
	}
	_, err = client.PutObject(ctx, in)
	return explain(path, err)
}

func (s *Store) putParts(ctx context.Context, client *sdk.Client, in *sdk.PutObjectInput, content io.ReaderAt, size int64) (err error) {
	upload, err := client.CreateMultipartUpload(ctx, &sdk.CreateMultipartUploadInput{Bucket: in.Bucket, Key: in.Key,
		ServerSideEncryption: in.ServerSideEncryption, SSEKMSKeyId: in.SSEKMSKeyId})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil { // if this fails too, only a lifecycle rule clears the parts
			_, _ = client.AbortMultipartUpload(context.WithoutCancel(ctx), &sdk.AbortMultipartUploadInput{Bucket: in.Bucket, Key: in.Key, UploadId: upload.UploadId})
		}
	}()
	var parts []types.CompletedPart
	for offset := int64(0); offset < size; offset += s.partSize {
		number := new(int32(len(parts) + 1))
		part, err := client.UploadPart(ctx, &sdk.UploadPartInput{Bucket: in.Bucket, Key: in.Key, UploadId: upload.UploadId,
			PartNumber: number, Body: io.NewSectionReader(content, offset, min(s.partSize, size-offset))})
		if err != nil {
			return err
		}
		parts = append(parts, types.CompletedPart{PartNumber: number, ETag: part.ETag})
	}
	_, err = client.CompleteMultipartUpload(ctx, &sdk.CompleteMultipartUploadInput{Bucket: in.Bucket, Key: in.Key,
		UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts}})
	return err
}

// PutNew stores an object unless one with other content is there, which gives fs.ErrExist.
func (s *Store) PutNew(ctx context.Context, path string, data []byte) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	in := s.putInput(path, bytes.NewReader(data))
	in.IfNoneMatch = new("*")
	_, err = client.PutObject(ctx, in)
	if err = explain(path, err); !errors.Is(err, ErrChanged) {
		return err
	}
	// The SDK repeats a request whose answer was lost, so the object may be ours.
	f, err := s.Open(ctx, path)
	if err != nil {
		return err
	}
	stored, err := io.ReadAll(f)
	if err = errors.Join(err, f.Close()); err == nil && !bytes.Equal(stored, data) {
		return fmt.Errorf("%s: %w", path, fs.ErrExist)
	}
	return err
}
