// Package s3 lists, reads and writes objects by their s3:// addresses, configured
// by Iceberg's property names. It is the only importer of the SDK's S3 client,
// and must not know tables or sources.
package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"serac/internal/storage/awsauth"
)

const partSizeProperty = "s3.multipart.part-size-bytes"

// Properties lists the properties that New reads.
func Properties() []string {
	return append(awsauth.Properties("s3"), "s3.endpoint", "s3.path-style-access", "s3.force-virtual-addressing",
		"s3.anonymous", "s3.sse.type", "s3.sse.key", partSizeProperty)
}

// IsURL reports whether a path starts with s3://, s3a:// or s3n://.
func IsURL(path string) bool {
	scheme, _, found := strings.Cut(path, "://")
	return found && slices.Contains([]string{"s3", "s3a", "s3n"}, strings.ToLower(scheme))
}

// split does not percent-decode: a %20 in a partition folder is part of its key.
func split(path string) (bucket, key *string) {
	_, rest, _ := strings.Cut(path, "://")
	b, k, _ := strings.Cut(rest, "/")
	return &b, &k
}

// Store reaches any bucket with one set of credentials. It is safe for concurrent use.
//
// Its errors name the address. One is fs.ErrNotExist only when the store said so of
// an object, and fs.ErrPermission when trying again cannot help.
type Store struct {
	properties map[string]string
	partSize   int64
	client     func() (*sdk.Client, error)
}

// New checks the properties, and ignores those that are not its own. It does no I/O.
func New(properties map[string]string) (*Store, error) {
	if err := awsauth.Check(properties, "s3"); err != nil {
		return nil, err
	}
	// Most files go up in one request, since a killed upload in parts leaves hidden ones behind.
	s := &Store{properties: maps.Clone(properties), partSize: 256 << 20}
	if text, given := properties[partSizeProperty]; given {
		s.partSize, _ = strconv.ParseInt(text, 10, 64)
		if s.partSize < 5<<20 || s.partSize > 5<<30 {
			return nil, fmt.Errorf("'%s' is '%s'; set it to a number from %d to %d", partSizeProperty, text, 5<<20, int64(5<<30))
		}
	}
	for _, key := range []string{"s3.path-style-access", "s3.force-virtual-addressing", "s3.anonymous", awsauth.InstanceProperty} {
		if text, given := properties[key]; given && !s.is(key, "true") && !s.is(key, "false") {
			return nil, fmt.Errorf("'%s' is '%s'; set it to 'true' or 'false'", key, text)
		}
	}
	if _, ok := encryptions[strings.ToLower(properties["s3.sse.type"])]; !ok {
		return nil, fmt.Errorf("'s3.sse.type' is '%s'; set it to none, s3, kms or dsse-kms", properties["s3.sse.type"])
	}
	s.client = sync.OnceValues(s.connect)
	return s, nil
}

func (s *Store) is(key, value string) bool { return strings.EqualFold(s.properties[key], value) }

func (s *Store) connect() (*sdk.Client, error) {
	cfg, err := awsauth.Load(context.Background(), s.properties, "s3")
	if err != nil {
		return nil, err
	}
	return sdk.NewFromConfig(cfg, func(o *sdk.Options) {
		if endpoint := s.properties["s3.endpoint"]; endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		// Stores other than Amazon's rarely have a host name for each bucket.
		o.UsePathStyle = s.is("s3.path-style-access", "true") ||
			o.BaseEndpoint != nil && !s.is("s3.path-style-access", "false") && !s.is("s3.force-virtual-addressing", "true")
		if s.is("s3.anonymous", "true") {
			o.Credentials = aws.AnonymousCredentials{}
		}
		// Nor do they all understand the checksum trailers that the SDK sends by default.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) { r.MaxBackoff, r.RateLimiter = time.Second, ratelimit.None })
		// Both are a 409 which says that another request for the key is under way, and that this one did nothing.
		o.Retryer = retry.AddWithErrorCodes(o.Retryer, "ConditionalRequestConflict", "OperationAborted")
	}), nil
}

// Object describes a stored object.
type Object struct {
	URL      string
	Size     int64
	Modified time.Time
	ETag     string
}

// Stat describes one object.
func (s *Store) Stat(ctx context.Context, path string) (Object, error) {
	client, err := s.client()
	if err != nil {
		return Object{}, err
	}
	bucket, key := split(path)
	if *key == "" {
		return Object{}, failure{path + " is a bucket, not an object", fs.ErrNotExist}
	}
	out, err := client.HeadObject(ctx, &sdk.HeadObjectInput{Bucket: bucket, Key: key})
	if err != nil {
		return Object{}, explain(path, err)
	}
	return Object{path, aws.ToInt64(out.ContentLength), aws.ToTime(out.LastModified), aws.ToString(out.ETag)}, nil
}

// List returns every object whose address starts with prefix, spelled as prefix is.
func (s *Store) List(ctx context.Context, prefix string) ([]Object, error) {
	objects, _, err := s.list(ctx, prefix, nil)
	return objects, err
}

// Children returns the objects directly in a folder, and the names of the folders in it.
func (s *Store) Children(ctx context.Context, folder string) (objects []Object, folders []string, err error) {
	return s.list(ctx, strings.TrimRight(folder, "/")+"/", new("/"))
}

func (s *Store) list(ctx context.Context, prefix string, delimiter *string) (objects []Object, folders []string, err error) {
	client, err := s.client()
	if err != nil {
		return nil, nil, err
	}
	bucket, key := split(prefix)
	root := strings.TrimSuffix(strings.TrimSuffix(prefix, *key), "/") + "/"
	pages := sdk.NewListObjectsV2Paginator(client, &sdk.ListObjectsV2Input{Bucket: bucket, Prefix: key, Delimiter: delimiter})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, nil, explain(prefix, err)
		}
		for _, o := range page.Contents {
			if name := aws.ToString(o.Key); !strings.HasSuffix(name, "/") { // not the marker of a folder
				objects = append(objects, Object{root + name, aws.ToInt64(o.Size), aws.ToTime(o.LastModified), aws.ToString(o.ETag)})
			}
		}
		for _, p := range page.CommonPrefixes {
			folders = append(folders, strings.TrimSuffix(strings.TrimPrefix(aws.ToString(p.Prefix), *key), "/"))
		}
	}
	return objects, folders, nil
}

// Remove deletes an object. One that is gone already is no error.
func (s *Store) Remove(ctx context.Context, path string) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	bucket, key := split(path)
	_, err = client.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: bucket, Key: key})
	return explain(path, err)
}

// ErrChanged means that an object was replaced after it was described.
var ErrChanged = errors.New("was replaced while it was being read")

type failure struct {
	message string
	cause   error
}

func (f failure) Error() string { return f.message }
func (f failure) Unwrap() error { return f.cause }

// explain replaces the SDK's account of its attempts with the cause and the mend.
func explain(path string, err error) error {
	var (
		none     awsauth.NoCredentials
		api      smithy.APIError
		response *smithyhttp.ResponseError
		network  *url.Error
	)
	switch {
	case err == nil:
		return nil
	case errors.As(err, &none):
		return fmt.Errorf("%s: %w", path, none)
	case errors.As(err, &network):
		return fmt.Errorf("%s: cannot reach the store: %w", path, network.Err)
	case !errors.As(err, &api) || !errors.As(err, &response):
		return fmt.Errorf("%s: %w", path, err)
	}
	bucket, _ := split(path)
	status, region := response.HTTPStatusCode(), response.Response.Header.Get("X-Amz-Bucket-Region")
	switch code := api.ErrorCode(); {
	case code == "NoSuchBucket":
		return failure{fmt.Sprintf("%s: there is no bucket %s; create it, or correct the name", path, *bucket), fs.ErrPermission}
	case status == http.StatusNotFound:
		return fmt.Errorf("%s: %w", path, fs.ErrNotExist)
	case status == http.StatusPreconditionFailed:
		return fmt.Errorf("%s %w", path, ErrChanged)
	case region != "" && (status == http.StatusMovedPermanently || code == "AuthorizationHeaderMalformed"):
		return failure{fmt.Sprintf("%s is in another region; set 's3.region' to '%s'", path, region), fs.ErrPermission}
	case status == http.StatusForbidden && code != "RequestTimeTooSkewed":
		return failure{fmt.Sprintf("%s: the store refuses access (%s); check the keys and what they may do", path, code), fs.ErrPermission}
	}
	return fmt.Errorf("%s: the store answers %d %s: %s", path, status, api.ErrorCode(), api.ErrorMessage())
}
