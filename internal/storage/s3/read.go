package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
)

// File reads one version of an object: once that is replaced, requests fail with
// ErrChanged. Read streams from one request and resumes it if it breaks. ReadAt
// makes a request for each call, and is safe for concurrent use.
type File struct {
	Object
	ctx    context.Context
	store  *Store
	offset int64
	body   io.ReadCloser // positioned at offset, or nil
}

// Open starts to read an object.
func (s *Store) Open(ctx context.Context, path string) (*File, error) {
	f := s.Reader(ctx, Object{URL: path})
	out, err := f.get("")
	if err != nil {
		return nil, err
	}
	if out.ContentLength == nil {
		return nil, errors.Join(fmt.Errorf("%s: the store does not give its size", path), out.Body.Close())
	}
	f.Object, f.body = Object{path, *out.ContentLength, aws.ToTime(out.LastModified), aws.ToString(out.ETag)}, out.Body
	return f, nil
}

// Reader reads an object that Stat or List described. It makes no request yet.
func (s *Store) Reader(ctx context.Context, o Object) *File {
	return &File{Object: o, ctx: ctx, store: s}
}

func (f *File) get(byteRange string) (*sdk.GetObjectOutput, error) {
	client, err := f.store.client()
	if err != nil {
		return nil, err
	}
	in := &sdk.GetObjectInput{Range: optional(byteRange), IfMatch: optional(f.ETag)}
	in.Bucket, in.Key = split(f.URL)
	out, err := client.GetObject(f.ctx, in)
	if err == nil && byteRange != "" && out.ContentRange == nil {
		return nil, errors.Join(fmt.Errorf("%s: the store cannot send part of an object", f.URL), out.Body.Close())
	}
	return out, explain(f.URL, err)
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (f *File) Read(p []byte) (int, error) { return f.read(p, f.Size) }

// read asks for no byte at or past end.
func (f *File) read(p []byte, end int64) (int, error) {
	if f.offset >= end {
		return 0, io.EOF
	}
	for attempt := 1; ; attempt++ {
		if f.body == nil {
			out, err := f.get(fmt.Sprintf("bytes=%d-%d", f.offset, end-1))
			if err != nil {
				return 0, err
			}
			f.body = out.Body
		}
		n, err := f.body.Read(p)
		f.offset += int64(n)
		if err != nil {
			_ = f.Close() // it has ended or broken
		}
		if n > 0 || err == nil {
			return n, nil
		}
		if attempt == 3 || f.ctx.Err() != nil {
			// Not wrapped, so that no caller takes it for the end of the object.
			return 0, fmt.Errorf("%s: the download broke off at byte %d: %v", f.URL, f.offset, err)
		}
	}
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	part := File{Object: f.Object, ctx: f.ctx, store: f.store, offset: offset}
	for end := min(f.Size, offset+int64(len(p))); n < len(p) && err == nil; {
		var more int
		more, err = part.read(p[n:], end)
		n += more
	}
	_ = part.Close() // nothing is left to lose
	return n, err
}

// Seek implements io.Seeker.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		offset += f.Size
	}
	if offset < 0 {
		return 0, fmt.Errorf("%s: seek to %d: %w", f.URL, offset, fs.ErrInvalid)
	}
	if offset == f.offset {
		return offset, nil
	}
	f.offset = offset
	return offset, f.Close()
}

// Close ends the request that is under way.
func (f *File) Close() error {
	body := f.body
	f.body = nil
	if body == nil {
		return nil
	}
	return body.Close()
}
