package filestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	iceio "github.com/apache/iceberg-go/io"

	"serac/internal/storage/awsauth"
	"serac/internal/storage/s3"
)

// NewRemote reaches S3, the one remote store. iceberg-go's own S3
// percent-decodes keys, never times out, and asks the instance metadata address.
func NewRemote(properties map[string]string) (Remote, error) {
	objects, err := s3.New(properties)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, path string) (*s3.Store, error) {
		if !s3.IsURL(path) {
			return nil, fmt.Errorf("%s is in a store that Serac cannot reach; if the table was copied here, give --map-path OLD=NEW", path)
		}
		return objects, nil
	}, nil
}

// objectStore is S3 for the length of one call.
type objectStore struct {
	ctx     context.Context
	objects *s3.Store
}

func (o objectStore) open(name string) (iceio.File, error) {
	f, err := o.objects.Open(o.ctx, name)
	if _, none := errors.AsType[awsauth.NoCredentials](err); none {
		err = fmt.Errorf("%w; if the table was copied here, give --map-path OLD=NEW", err)
	}
	if err != nil {
		return nil, err
	}
	return objectFile{f}, nil
}

func (o objectStore) exists(name string) (bool, error) {
	_, err := o.objects.Stat(o.ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (o objectStore) put(name string, content *io.SectionReader) error {
	return o.objects.Put(o.ctx, name, content, content.Size())
}

func (o objectStore) putNew(name string, data []byte) error {
	return o.objects.PutNew(o.ctx, name, data)
}

func (o objectStore) remove(name string) error { return o.objects.Remove(o.ctx, name) }

func (o objectStore) list(folder string) ([]File, error) {
	prefix := Join(folder)
	objects, err := o.objects.List(o.ctx, prefix)
	files := make([]File, len(objects))
	for i, object := range objects {
		files[i] = File{object.URL[len(prefix):], object.Modified}
	}
	return files, err
}

func (o objectStore) children(folder string) (files, folders []string, err error) {
	objects, folders, err := o.objects.Children(o.ctx, folder)
	for _, object := range objects {
		files = append(files, Base(object.URL))
	}
	return files, folders, err
}

type objectFile struct{ *s3.File }

func (f objectFile) Stat() (fs.FileInfo, error) { return objectInfo{f.Object}, nil }

type objectInfo struct{ object s3.Object }

func (i objectInfo) Name() string       { return Base(i.object.URL) }
func (i objectInfo) Size() int64        { return i.object.Size }
func (i objectInfo) ModTime() time.Time { return i.object.Modified }
func (objectInfo) Mode() fs.FileMode    { return 0o444 }
func (objectInfo) IsDir() bool          { return false }
func (objectInfo) Sys() any             { return nil }
