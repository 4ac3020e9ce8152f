package servers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Token is always accepted by REST.
const Token = "interop-token-77c1"

// REST starts Apache Iceberg's reference catalog over an S3 store, and returns its HOST:PORT.
//
// That server checks no token and gives out no keys, so a front does both. It
// accepts Token, and the tokens that it issues for the credential "interop:Secret",
// each of which expires after a few calls.
func REST(t testing.TB, store *S3Server) string {
	t.Helper()
	port := FreePort(t)
	cmd := Java(t, "-cp", Tool(t, "rest", "jars", "*"), Project("interop", "java", "RestCatalog.java"), port,
		"uri=jdbc:sqlite:"+filepath.Join(t.TempDir(), "catalog.db?synchronous=off"), "clients=1", "jdbc.schema-version=V1",
		"warehouse=s3://"+Bucket+"/rest", "io-impl=org.apache.iceberg.aws.s3.S3FileIO")
	for key, value := range store.Properties() {
		cmd.Args = append(cmd.Args, key+"="+value)
	}
	Start(t, cmd).Await(t, Listening(Loopback+":"+port))

	back := proxyTo(port)
	back.ModifyResponse = func(response *http.Response) error { return vend(response, store.Properties()) }
	var issued atomic.Int64
	var callsLeft sync.Map
	return front(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/oauth/tokens" {
			if r.FormValue("grant_type") != "client_credentials" || r.FormValue("client_id") != "interop" || r.FormValue("client_secret") != Secret {
				http.Error(w, `{"error": "invalid_client", "error_description": "no client has the secret `+r.FormValue("client_secret")+
					`"}`, http.StatusUnauthorized)
				return
			}
			token, left := "issued-"+strconv.FormatInt(issued.Add(1), 10), new(atomic.Int64)
			left.Store(20)
			callsLeft.Store("Bearer "+token, left)
			_, _ = fmt.Fprintf(w, `{"access_token": %q, "token_type": "bearer", "expires_in": 3600}`, token)
			return
		}
		given := r.Header.Get("Authorization")
		if left, ok := callsLeft.Load(given); given != "Bearer "+Token && (!ok || left.(*atomic.Int64).Add(-1) < 0) {
			http.Error(w, `{"error": {"type": "NotAuthorizedException", "code": 401, "message": "`+given+` is not valid"}}`, http.StatusUnauthorized)
			return
		}
		back.ServeHTTP(w, r)
	})
}

// LikeGlue puts a front before a REST catalog that refuses what Glue's endpoint does:
// a staged creation, and one with no location. A job's namespace has no location there either.
// It returns the front's HOST:PORT.
func LikeGlue(t testing.TB, catalog string) string {
	_, port, _ := strings.Cut(catalog, ":")
	back := proxyTo(port)
	return front(t, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		var create struct {
			Staged   bool `json:"stage-create"`
			Location string
		}
		refuse := func(message string) {
			http.Error(w, `{"error": {"type": "InvalidInputException", "code": 400, "message": "`+message+`"}}`, http.StatusBadRequest)
		}
		switch creates := strings.HasSuffix(r.URL.Path, "/tables") && json.Unmarshal(body, &create) == nil; {
		case creates && create.Staged:
			refuse("Stage create is not supported")
		case creates && create.Location == "":
			refuse("Location information cannot be null")
		case r.Method == http.MethodGet && strings.HasPrefix(path.Base(r.URL.Path), "job_"):
			answer := httptest.NewRecorder()
			back.ServeHTTP(answer, r)
			http.Error(w, strings.ReplaceAll(answer.Body.String(), `"location"`, `"other"`), answer.Code)
		default:
			r.Body = io.NopCloser(bytes.NewReader(body))
			back.ServeHTTP(w, r)
		}
	})
}

// vend adds the store's keys to an answer that describes a table.
func vend(response *http.Response, keys map[string]string) error {
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var answer map[string]json.RawMessage
	if json.Unmarshal(body, &answer) == nil && answer["metadata"] != nil {
		answer["config"], err = json.Marshal(keys)
		if err != nil {
			return err
		}
		body, err = json.Marshal(answer)
	}
	_ = response.Body.Close() // it has been read
	response.Header.Del("Content-Length")
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return err
}

func proxyTo(port string) *httputil.ReverseProxy {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: Loopback + ":" + port})
	// Clients that are killed are expected, and need no log line.
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return proxy
}

func front(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// Glue starts moto, which imitates Glue, and returns its HOST:PORT. It ignores an
// update's VersionId, so a front checks that as Glue's documentation describes.
func Glue(t testing.TB) string {
	t.Helper()
	port := FreePort(t)
	Start(t, exec.Command(Tool(t, "python", "bin", "moto_server"), "--host", Loopback, "--port", port)).Await(t, Listening(Loopback+":"+port))
	back := proxyTo(port)
	var mu sync.Mutex
	return front(t, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		ask := func(target string, body []byte) *httptest.ResponseRecorder {
			// Not the client's context: a call that has begun ends under the lock.
			request, answer := httptest.NewRequest(http.MethodPost, "http://"+r.Host, bytes.NewReader(body)), httptest.NewRecorder()
			request.Header = r.Header.Clone()
			request.Header.Set("X-Amz-Target", target)
			back.ServeHTTP(answer, request)
			return answer
		}
		mu.Lock()
		defer mu.Unlock()
		var update struct {
			DatabaseName, VersionID string
			TableInput              struct{ Name string }
		}
		if json.Unmarshal(body, &update) == nil && update.VersionID != "" {
			var now struct{ Table struct{ VersionID string } }
			stored := ask("AWSGlue.GetTable", fmt.Appendf(nil, `{"DatabaseName": %q, "Name": %q}`, update.DatabaseName, update.TableInput.Name))
			if json.Unmarshal(stored.Body.Bytes(), &now) != nil || now.Table.VersionID != update.VersionID {
				http.Error(w, `{"__type": "ConcurrentModificationException"}`, http.StatusBadRequest)
				return
			}
		}
		answer := ask(r.Header.Get("X-Amz-Target"), body)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
}

// Hive starts a Hive metastore with its warehouse on local disk, and returns its HOST:PORT.
func Hive(t testing.TB) string {
	t.Helper()
	port := FreePort(t)
	Start(t, Java(t, "-cp", Tool(t, "spark", "jars", "*"),
		"-Djavax.jdo.option.ConnectionURL=jdbc:derby:memory:metastore;create=true",
		"-Ddatanucleus.connectionPoolingType=HikariCP", "-Ddatanucleus.schema.autoCreateAll=true", "-Dhive.metastore.schema.verification=false",
		"-Dhive.metastore.disallow.incompatible.col.type.changes=false", "-Dhive.metastore.warehouse.dir=file:"+t.TempDir(),
		Project("interop", "java", "HiveMetastore.java"), port)).Await(t, Listening(Loopback+":"+port))
	return Loopback + ":" + port
}
