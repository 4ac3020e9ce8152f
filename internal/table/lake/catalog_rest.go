package lake

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table"
)

// restCatalog is Iceberg's REST protocol, where the server applies a commit's steps.
//
// iceberg-go's client hands out tables bound to its own storage, and hides the
// status that tells a refused commit from one whose outcome is open.
type restCatalog struct {
	*restClient
	files  storage
	stores storeCache

	mu       sync.Mutex
	settings map[string]string // the server's and the user's together; nil until fetched
}

func openREST(_ string, properties map[string]string, files storage) (backend, error) {
	client, err := newRESTClient(properties)
	return &restCatalog{restClient: client, files: files}, err
}

// configuration asks the server once. Whatever it says, calls go to the user's 'uri'.
func (c *restCatalog) configuration(ctx context.Context) (map[string]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.settings != nil {
		return c.settings, nil
	}
	path := "config"
	if warehouse := c.properties["warehouse"]; warehouse != "" {
		path += "?warehouse=" + url.QueryEscape(warehouse)
	}
	var out struct{ Defaults, Overrides map[string]string }
	if err := c.call(ctx, "", http.MethodGet, path, nil, &out); err != nil {
		if e, ok := errors.AsType[*restError](err); ok && e.status < 500 && e.status != http.StatusTooManyRequests {
			return nil, refusal{err.Error() + " when asked for its configuration; check 'uri' and 'warehouse'"}
		}
		return nil, err
	}
	c.settings = map[string]string{}
	for _, layer := range []map[string]string{out.Defaults, c.properties, out.Overrides} {
		maps.Copy(c.settings, layer)
	}
	return c.settings, nil
}

// restLevels joins the levels of a namespace in a path.
const restLevels = "\x1f"

// do calls a path below the catalog's prefix.
func (c *restCatalog) do(ctx context.Context, method, path string, in, out any) error {
	return c.doWith(ctx, "", method, path, in, out)
}

// doWith is do with a table's own token, if it has one.
func (c *restCatalog) doWith(ctx context.Context, token, method, path string, in, out any) error {
	settings, err := c.configuration(ctx)
	if err != nil {
		return err
	}
	if prefix := strings.Trim(settings["prefix"], "/"); prefix != "" {
		path = prefix + "/" + path
	}
	return c.call(ctx, token, method, path, in, out)
}

// restEscape is read rightly both by servers that decode a path and by those that decode a form.
func restEscape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

func restNamespace(namespace []string) string {
	return "namespaces/" + restEscape(strings.Join(namespace, restLevels))
}

func restTable(id Ident) string {
	return restNamespace(id.Namespace) + "/tables/" + restEscape(id.Name)
}

func restIdent(id Ident) jsonObject { return jsonObject{"namespace": id.Namespace, "name": id.Name} }

// meaning turns one status of the catalog's into one of the package's errors.
func meaning(err error, status int, sentinel error) error {
	if answered(err, status) {
		return sentinel
	}
	return err
}

// restVersion is the answer to loading, creating and committing.
type restVersion struct {
	Location    string `json:"metadata-location"`
	Metadata    json.RawMessage
	Config      map[string]string
	Credentials []struct {
		Prefix string
		Config map[string]string
	} `json:"storage-credentials"`
}

func (r restVersion) version() (version, error) {
	meta, err := table.ParseMetadataBytes(quoteLongDefaults(r.Metadata))
	if err != nil {
		return version{}, fmt.Errorf("the catalog sends metadata that Serac cannot read: %w", err)
	}
	return version{meta: meta, location: r.Location}, nil
}

func (c *restCatalog) fetch(ctx context.Context, id Ident) (out restVersion, err error) {
	err = c.do(ctx, http.MethodGet, restTable(id), nil, &out)
	if c.absent(ctx, id, err) {
		return out, ErrNoTable
	}
	return out, err
}

// granted is the answer's version, with what the catalog says of how to reach it.
func (c *restCatalog) granted(ctx context.Context, id Ident, answer restVersion) (version, error) {
	v, err := answer.version()
	if err != nil {
		return v, err
	}
	settings, err := c.configuration(ctx)
	if err != nil {
		return v, err
	}
	const planning = "scan-planning-mode"
	if strings.EqualFold(cmp.Or(answer.Config[planning], settings[planning]), "server") {
		v.barred = refusal{"the catalog plans this table's scans itself ('" + planning + "' is 'server'), as it may to hide rows or columns, " +
			"and Serac cannot follow such a plan; use an engine that can, or have the catalog allow 'client'"}
	}
	v.token, v.remote = answer.Config["token"], c.vendedStorage(id, settings, answer)
	return v, nil
}

func (c *restCatalog) load(ctx context.Context, id Ident) (version, error) {
	answer, err := c.fetch(ctx, id)
	if err != nil {
		return version{}, err
	}
	if answer.Location == "" { // some servers list a table that is only staged
		return version{}, ErrNoTable
	}
	return c.granted(ctx, id, answer)
}

func (c *restCatalog) commit(ctx context.Context, id Ident, p proposal) (version, error) {
	updates, lost := p.updates, ErrConflict
	if p.base.location == "" {
		updates, lost = append(creationSteps(p.base.meta), updates...), ErrTableExists
	}
	// No requirement can say "no new tag", and the server would drop one with its snapshot.
	if slices.ContainsFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateRemoveSnapshots }) {
		if moved, err := c.moved(ctx, id, p.base); err != nil || moved {
			return version{}, notApplied{cmp.Or(err, ErrConflict)}
		}
	}
	var answer restVersion
	in := jsonObject{"identifier": restIdent(id), "requirements": p.requirements, "updates": updates}
	err := c.doWith(ctx, p.base.token, http.MethodPost, restTable(id), in, &answer)
	if closed(err) && p.base.token != "" { // it may have expired since the table was loaded
		if now, loadErr := c.fetch(ctx, id); loadErr == nil && now.Config["token"] != p.base.token {
			err = c.doWith(ctx, now.Config["token"], http.MethodPost, restTable(id), in, &answer)
		}
	}
	switch {
	case err == nil:
		return answer.version()
	case answered(err, http.StatusConflict), p.base.location != "" && c.absent(ctx, id, err):
		return version{}, lost
	case answered(err, http.StatusBadRequest) && p.base.location != "":
		// A commit to another branch takes our sequence number, which some servers call a bad request.
		if moved, _ := c.moved(ctx, id, p.base); moved {
			return version{}, ErrConflict
		}
	}
	return version{}, err
}

func (c *restCatalog) moved(ctx context.Context, id Ident, base version) (bool, error) {
	now, err := c.fetch(ctx, id)
	return err == nil && now.Location != base.location, err
}

func (c *restCatalog) register(ctx context.Context, id Ident, metadataLocation string) error {
	err := c.do(ctx, http.MethodPost, restNamespace(id.Namespace)+"/register", jsonObject{"name": id.Name, "metadata-location": metadataLocation}, nil)
	return meaning(err, http.StatusConflict, ErrTableExists)
}

func (c *restCatalog) drop(ctx context.Context, id Ident) error {
	err := c.do(ctx, http.MethodDelete, restTable(id), nil, nil)
	if c.absent(ctx, id, err) {
		return ErrNoTable
	}
	return err
}

func (c *restCatalog) rename(ctx context.Context, from, to Ident) error {
	err := c.do(ctx, http.MethodPost, "tables/rename", jsonObject{"source": restIdent(from), "destination": restIdent(to)}, nil)
	return meaning(err, http.StatusConflict, ErrTableExists)
}

func (c *restCatalog) close() error {
	c.client.CloseIdleConnections()
	return nil
}
