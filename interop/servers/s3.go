package servers

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/require"
)

// The one account of every server here.
const (
	AccessKey = "interop-key"
	Secret    = "interop-secret-4f9a"
	Region    = "us-east-1"
	Bucket    = "lake"
)

// S3Server is SeaweedFS's S3 gateway, with one empty Bucket.
type S3Server struct {
	*Process
	Address  string // HOST:PORT
	Endpoint string
}

// S3 starts SeaweedFS.
func S3(t testing.TB) *S3Server {
	t.Helper()
	dir, port := t.TempDir(), FreePort(t)
	identities := filepath.Join(dir, "identities.json")
	require.NoError(t, os.WriteFile(identities, fmt.Appendf(nil,
		`{"identities": [{"name": "interop", "credentials": [{"accessKey": %q, "secretKey": %q}], `+
			`"actions": ["Admin", "Read", "Write", "List"]}]}`,
		AccessKey, Secret), 0o666))
	cmd := exec.Command(Tool(t, "seaweedfs", "bin", "weed"), "-logtostderr", "server", "-dir", dir, "-ip", Loopback, "-ip.bind", Loopback,
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-s3", "-s3.config", identities, "-s3.port", port, "-s3.port.iceberg=0")
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc",
		"s3.port.grpc"} {
		cmd.Args = append(cmd.Args, "-"+flag, FreePort(t))
	}
	cmd.Dir = dir
	s := &S3Server{Process: Start(t, cmd), Address: Loopback + ":" + port, Endpoint: "http://" + Loopback + ":" + port}
	s.Await(t, func() error { return s.Put("", "") })
	// The first object waits for a volume.
	s.Await(t, func() error { return s.Put("ready", strings.Repeat(".", 8192)) })
	return s
}

// Properties are Iceberg's for this store.
func (s *S3Server) Properties() map[string]string {
	return map[string]string{"s3.endpoint": s.Endpoint, "s3.access-key-id": AccessKey, "s3.secret-access-key": Secret,
		"s3.path-style-access": "true", "client.region": Region}
}

// Put stores an object in Bucket. With no key, it makes the bucket.
func (s *S3Server) Put(key, content string) error {
	request, err := http.NewRequest(http.MethodPut, strings.TrimSuffix(s.Endpoint+"/"+Bucket+"/"+key, "/"), strings.NewReader(content))
	if err != nil {
		return err
	}
	const payload = "UNSIGNED-PAYLOAD"
	request.Header.Set("X-Amz-Content-Sha256", payload)
	keys := aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: Secret}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(request.Context(), keys, request, payload, "s3", Region, time.Now()); err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	err = response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("put %q: %s", key, response.Status)
	}
	return err
}
