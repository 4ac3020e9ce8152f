package lake

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const partsRoute = "/v1/main/namespaces/db/tables/parts"

// scriptedREST is a catalog with the table db.parts, whose answers a test can replace.
type scriptedREST struct {
	*testing.T
	url      string
	metadata []byte
	moved    atomic.Bool

	mu       sync.Mutex
	routes   map[string]http.HandlerFunc // by method and path
	requests []string
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
}

func failure(status int, kind string) http.HandlerFunc {
	return answer(status, fmt.Sprintf(`{"error": {"type": %q, "message": "no, hunter2"}}`, kind))
}

func newScriptedREST(t *testing.T) *scriptedREST {
	metadata, err := json.Marshal(commit(t, commit(t, createParts(t, openWarehouse(t, t.TempDir(), nil)), Change{}), Change{}).meta)
	require.NoError(t, err)
	s := &scriptedREST{T: t, metadata: metadata}
	s.routes = map[string]http.HandlerFunc{
		"GET /v1/config":                    answer(200, `{"overrides": {"prefix": "main"}}`),
		"GET /v1/main/namespaces":           answer(200, `{"namespaces": [["db"]]}`),
		"GET /v1/main/namespaces/db":        answer(200, `{}`),
		"GET /v1/main/namespaces/db/tables": answer(200, `{"identifiers": [{"name": "parts"}]}`),
		"GET " + partsRoute:                 s.table("{}"),
		"POST " + partsRoute:                s.table("{}"),
		"":                                  failure(404, "NoSuchNamespaceException"),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		route := r.Method + " " + r.URL.Path
		s.requests = append(s.requests, route)
		handler, ok := s.routes[route]
		if !ok {
			handler = s.routes[""]
		}
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *scriptedREST) table(config string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"metadata-location": "%t.metadata.json", "metadata": %s, "config": %s}`, s.moved.Load(), s.metadata, config)
	}
}

// on gives the answers to a route in turn, and the last from then on.
func (s *scriptedREST) on(route string, handlers ...http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var calls atomic.Int32
	s.routes[route] = func(w http.ResponseWriter, r *http.Request) { handlers[min(int(calls.Add(1)), len(handlers))-1](w, r) }
}

// count returns how many requests start a certain way.
func (s *scriptedREST) count(prefix string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if strings.HasPrefix(request, prefix) {
			n++
		}
	}
	return n
}

func (s *scriptedREST) open(more map[string]string) *Catalog {
	properties := map[string]string{"type": "rest", "uri": s.url, "token": "hunter2"}
	maps.Copy(properties, more)
	return openCatalog(s.T, properties)
}

func (s *scriptedREST) load() *Table {
	table, err := s.open(nil).Load(s.Context(), partsID)
	require.NoError(s, err)
	return table
}

func busy(status int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
	}
}

func TestARESTCommitsOutcomeIsOpenOnlyIfItMayHaveLanded(t *testing.T) {
	const conflict, refused, open = "another writer", "nothing was changed", "may still land"
	for _, c := range []struct {
		answer http.HandlerFunc
		moved  bool
		want   string
		posts  int
	}{
		{failure(409, "CommitFailedException"), true, conflict, 1},
		{failure(404, "NoSuchTableException"), false, conflict, 1},
		{failure(400, "BadRequestException"), true, conflict, 1},
		{failure(400, "BadRequestException"), false, refused, 1},
		{failure(404, "NotFoundException"), false, refused, 1},
		{answer(404, "<html>"), true, refused, 1},
		{failure(401, "NotAuthorizedException"), false, refused, 1},
		{failure(403, "ForbiddenException"), false, refused, 1},
		{busy(429, "0"), false, refused, 6},
		{busy(429, "3600"), false, refused, 1},
		{busy(503, "0"), false, open, 1},
		{failure(500, "CommitStateUnknownException"), true, open, 1},
		{answer(504, "<html>"), true, open, 1},
		{answer(408, "<html>"), true, open, 1},
		{answer(200, "{"), true, open, 1},
		{http.RedirectHandler(partsRoute, http.StatusTemporaryRedirect).ServeHTTP, true, open, 1},
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, true, open, 1},
	} {
		s := newScriptedREST(t)
		table := s.load()
		s.on("POST "+partsRoute, c.answer)
		s.moved.Store(c.moved)
		_, err := table.Land(t.Context(), Change{})
		require.ErrorContains(t, err, c.want)
		require.Equal(t, c.want == conflict, errors.Is(err, ErrConflict), err)
		require.Equal(t, strings.Contains(err.Error(), "check 'token'"), errors.Is(err, fs.ErrPermission), err)
		require.NotContains(t, err.Error(), "hunter2")
		require.Equal(t, c.posts, s.count("POST"), err)
	}
}

func TestABusyCatalogIsAskedAgainWhenItSays(t *testing.T) {
	s := newScriptedREST(t)
	s.on("GET "+partsRoute, busy(429, ""), busy(503, "Thu, 01 Jan 1970 00:00:00 GMT"), s.table("{}"))
	s.on("POST "+partsRoute, busy(429, "0"), s.table("{}"))
	table := commit(t, s.load(), Change{})

	s.on("GET "+partsRoute, busy(429, "120"), s.table("{}"))
	before := s.count("")
	for range 2 {
		_, err := table.Reload(t.Context())
		require.ErrorContains(t, err, "asks for none in the next")
		require.NotErrorIs(t, err, fs.ErrPermission)
	}
	require.Equal(t, before+1, s.count(""))
}

func TestA404IsNoTableOnlyIfTheCatalogSaysSo(t *testing.T) {
	listed, unlisted := answer(200, `{"identifiers": [{"name": "parts"}]}`), answer(200, `{"identifiers": []}`)
	for i, c := range []struct {
		load, list http.HandlerFunc
		absent     bool
	}{
		{failure(404, "NoSuchTableException"), listed, true},
		{failure(404, "NoSuchNamespaceException"), listed, true},
		{failure(404, "EntityNotFoundException"), unlisted, true},
		{failure(404, "NotFoundException"), listed, false}, // its metadata file is lost
		{failure(404, "NoSuchWarehouseException"), failure(404, "NoSuchWarehouseException"), false},
		{answer(404, "<html>"), unlisted, false},
	} {
		s := newScriptedREST(t)
		table := s.load()
		s.on("GET "+partsRoute, c.load)
		s.on("GET /v1/main/namespaces/db/tables", c.list)
		_, err := table.Reload(t.Context())
		require.Error(t, err)
		require.Equal(t, c.absent, errors.Is(err, ErrNoTable), "%d: %v", i, err)
	}
}

func TestAMissOrACreateTakesFewRequestsAmongManyNamespaces(t *testing.T) {
	s := newScriptedREST(t)
	namespaces := `["db"]`
	for i := range 300 {
		namespaces += fmt.Sprintf(`, ["team%d"]`, i)
	}
	s.on("GET /v1/main/namespaces", answer(200, `{"namespaces": [`+namespaces+`]}`))
	s.on("POST /v1/main/namespaces", answer(200, "{}"))
	s.on("POST /v1/main/namespaces/fresh/tables", s.table("{}"))
	c := s.open(nil)
	table, err := c.Load(t.Context(), Ident{Namespace: []string{"DB"}, Name: "Parts"})
	require.NoError(t, err)
	require.Equal(t, partsID, table.Ident())
	_, err = c.Load(t.Context(), Ident{Namespace: []string{"db"}, Name: "prats"})
	require.ErrorIs(t, err, ErrNoTable)
	near, all := c.TablesNear(t.Context(), []string{"dbb"})
	require.Equal(t, []Ident{partsID}, near)
	require.False(t, all)
	_, err = c.Create(t.Context(), Ident{Namespace: []string{"fresh"}, Name: "t"}, Definition{Schema: partsSchema})
	require.NoError(t, err)
	require.Less(t, s.count(""), 20)
}

func TestTablesAreMadeAndDroppedWithNoRightToList(t *testing.T) {
	s := newScriptedREST(t)
	for _, route := range []string{"", "GET /v1/main/namespaces", "GET /v1/main/namespaces/db", "GET /v1/main/namespaces/db/tables"} {
		s.on(route, failure(403, "ForbiddenException"))
	}
	s.on("GET "+partsRoute, failure(404, "NoSuchTableException"), s.table("{}"))
	s.on("POST /v1/main/namespaces/db/tables", s.table("{}"))
	s.on("DELETE "+partsRoute, answer(204, ""))
	c := s.open(nil)
	_, err := c.Load(t.Context(), partsID)
	require.ErrorIs(t, err, ErrNoTable)
	createParts(t, c)
	require.NoError(t, c.Drop(t.Context(), partsID))
}

func TestATablesOwnTokenIsUsedAndRenewed(t *testing.T) {
	s := newScriptedREST(t)
	s.on("GET "+partsRoute, s.table(`{"token": "first"}`), s.table(`{"token": "second"}`))
	var seen []string
	note := func(next http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			seen = append(seen, r.Header.Get("Authorization"))
			next(w, r)
		}
	}
	s.on("POST "+partsRoute, note(s.table("{}")), note(failure(401, "NotAuthorizedException")), note(s.table("{}")))
	commit(t, commit(t, s.load(), Change{}), Change{})
	require.Equal(t, []string{"Bearer first", "Bearer first", "Bearer second"}, seen)
}

func TestATableWhoseScansTheCatalogPlansIsNotRead(t *testing.T) {
	s := newScriptedREST(t)
	s.on("GET "+partsRoute, s.table(`{"scan-planning-mode": "server"}`))
	_, err := s.load().Files(t.Context())
	require.ErrorContains(t, err, "'scan-planning-mode' is 'server'")
	require.ErrorIs(t, s.load().CheckWritable(), fs.ErrPermission)

	s.on("GET /v1/config", answer(200, `{"overrides": {"prefix": "main"}, "defaults": {"scan-planning-mode": "server"}}`))
	s.on("GET "+partsRoute, s.table(`{}`), s.table(`{"scan-planning-mode": "client"}`))
	require.Error(t, s.load().CheckWritable())
	_, err = s.load().Files(t.Context())
	require.NoError(t, err)
}

func awayFromAWS(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_PROFILE", "")
}

func TestASignedRequestKeepsItsToken(t *testing.T) {
	awayFromAWS(t)
	s := newScriptedREST(t)
	s.on("GET "+partsRoute, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer hunter2", r.Header.Get("Original-Authorization"))
		assert.Regexp(t, `^AWS4-HMAC-SHA256 .*SignedHeaders=[^ ]*original-authorization`, r.Header.Get("Authorization"))
		s.table("{}")(w, r)
	})
	c := s.open(map[string]string{"rest.sigv4-enabled": "true", "rest.access-key-id": "k", "rest.secret-access-key": "s"})
	_, err := c.Load(t.Context(), partsID)
	require.NoError(t, err)
}

func TestRESTExpiryYieldsToAnyChangeSinceItsLoad(t *testing.T) {
	s := newScriptedREST(t)
	table := s.load()
	s.moved.Store(true)
	_, err := table.RemoveSnapshots(t.Context(), []int64{*table.Head().Parent}, nil)
	require.ErrorIs(t, err, ErrConflict)
	require.Zero(t, s.count("POST"))
}

func TestAGlueCommitOutlastsThrottlingAndKeepsColumnComments(t *testing.T) {
	awayFromAWS(t)
	stored := createParts(t, openWarehouse(t, t.TempDir(), nil))
	listed := fmt.Sprintf(`{"Name": "parts", "Parameters": {"table_type": "ICEBERG", "metadata_location": %q},
		"StorageDescriptor": {"Columns": [
		{"Name": "n", "Comment": "how many", "Parameters": {"iceberg.field.id": "1", "pii": "no"}}, {"Name": "name", "Comment": "what it is"}]}}`,
		stored.MetadataLocation())
	var updates atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in struct{ TableInput json.RawMessage }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&in))
		switch {
		case in.TableInput == nil:
			_, _ = io.WriteString(w, `{"Table": {"VersionId": "1", `+listed[1:]+`}`)
		case updates.Add(1) == 1:
			http.Error(w, `{"__type": "ThrottlingException"}`, http.StatusBadRequest)
		default:
			listed = string(in.TableInput)
		}
	}))
	t.Cleanup(server.Close)
	c := openCatalog(t, map[string]string{"type": "glue", "glue.endpoint": server.URL,
		"glue.access-key-id": "k", "glue.secret-access-key": "s"})
	table, err := c.Load(t.Context(), partsID)
	require.NoError(t, err)
	for _, comment := range []string{"ours", ""} {
		a := table.Alter()
		require.NoError(t, a.CommentColumn([]string{"blob"}, comment))
		require.NoError(t, a.RenameColumn([]string{table.Schema().Field(0).Name}, "n"+comment))
		table, err = a.Commit(t.Context())
		require.NoError(t, err)
		require.Contains(t, listed, `"Comment":"how many","Name":"n`+comment+`"`)
		require.Contains(t, listed, `"pii":"no"`)
		require.Contains(t, listed, `"Comment":"what it is","Name":"name"`)
		require.Contains(t, listed, `"Comment":"`+comment+`","Name":"blob"`)
	}
}
