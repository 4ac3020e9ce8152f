package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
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

// digest returns the Content-MD5 without which a bucket with Object Lock takes no upload.
// Of the checksums, it is the one that every store knows, except Amazon's directory buckets.
func digest(bucket *string, content *io.SectionReader) (*string, error) {
	if strings.HasSuffix(*bucket, "--x-s3") {
		return nil, nil
	}
	sum := md5.New()
	_, err := io.Copy(sum, io.NewSectionReader(content, 0, content.Size()))
	return new(base64.StdEncoding.EncodeToString(sum.Sum(nil))), err
}

func putWhole(ctx context.Context, client *sdk.Client, in *sdk.PutObjectInput, content *io.SectionReader) (err error) {
	in.Body = content
	in.ContentMD5, err = digest(in.Bucket, content)
	if err == nil {
		_, err = client.PutObject(ctx, in)
	}
	return err
}

func (s *Store) putInput(path string) *sdk.PutObjectInput {
	in := &sdk.PutObjectInput{SSEKMSKeyId: optional(s.properties["s3.sse.key"]),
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
	in := s.putInput(path)
	if size > s.partSize {
		return explain(path, s.putParts(ctx, client, in, content, size))
	}
	return explain(path, putWhole(ctx, client, in, io.NewSectionReader(content, 0, size)))
}

func (s *Store) putParts(ctx context.Context, client *sdk.Client, in *sdk.PutObjectInput, content io.ReaderAt, size int64) (err error) {
	upload, err := client.CreateMultipartUpload(ctx, &sdk.CreateMultipartUploadInput{Bucket: in.Bucket, Key: in.Key,
		ServerSideEncryption: in.ServerSideEncryption, SSEKMSKeyId: in.SSEKMSKeyId})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil { // if this fails too, only a lifecycle rule clears the parts
			_, _ = client.AbortMultipartUpload(context.WithoutCancel(ctx),
				&sdk.AbortMultipartUploadInput{Bucket: in.Bucket, Key: in.Key, UploadId: upload.UploadId})
		}
	}()
	var parts []types.CompletedPart
	for offset := int64(0); offset < size; offset += s.partSize {
		number := new(int32(len(parts) + 1))
		body := io.NewSectionReader(content, offset, min(s.partSize, size-offset))
		sum, err := digest(in.Bucket, body)
		if err != nil {
			return err
		}
		part, err := client.UploadPart(ctx, &sdk.UploadPartInput{Bucket: in.Bucket, Key: in.Key, UploadId: upload.UploadId,
			PartNumber: number, Body: body, ContentMD5: sum})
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
	in := s.putInput(path)
	in.IfNoneMatch = new("*")
	err = explain(path, putWhole(ctx, client, in, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))))
	if !errors.Is(err, ErrChanged) {
		return err
	}
	// The SDK repeats a request whose answer was lost, so the object may be ours.
	f, err := s.Open(ctx, path)
	if err != nil {
		return err
	}
	stored, err := io.ReadAll(f)
	err = errors.Join(err, f.Close())
	if err == nil && !bytes.Equal(stored, data) {
		return fmt.Errorf("%s: %w", path, fs.ErrExist)
	}
	return err
}
