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
	if err := c.call(ctx, http.MethodGet, path, nil, &out); err != nil {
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
	settings, err := c.configuration(ctx)
	if err != nil {
		return err
	}
	if prefix := strings.Trim(settings["prefix"], "/"); prefix != "" {
		path = prefix + "/" + path
	}
	return c.call(ctx, method, path, in, out)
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
	return out, meaning(err, http.StatusNotFound, ErrNoTable)
}

func (c *restCatalog) withStorage(ctx context.Context, id Ident, answer restVersion) (version, error) {
	v, err := answer.version()
	if err == nil {
		v.remote, err = c.vendedStorage(ctx, id, answer)
	}
	return v, err
}

func (c *restCatalog) load(ctx context.Context, id Ident) (version, error) {
	answer, err := c.fetch(ctx, id)
	if err != nil {
		return version{}, err
	}
	if answer.Location == "" { // some servers list a table that is only staged
		return version{}, ErrNoTable
	}
	return c.withStorage(ctx, id, answer)
}

func (c *restCatalog) stage(ctx context.Context, id Ident, b blueprint) (version, error) {
	in := jsonObject{"name": id.Name, "schema": b.schema, "partition-spec": b.spec, "write-order": b.order,
		"properties": b.properties, "stage-create": true}
	if b.location != "" {
		location, err := c.files.absolute(b.location)
		if err != nil {
			return version{}, err
		}
		in["location"] = location
	}
	var answer restVersion
	if err := c.do(ctx, http.MethodPost, restNamespace(id.Namespace)+"/tables", in, &answer); err != nil {
		return version{}, meaning(err, http.StatusConflict, ErrTableExists)
	}
	answer.Location = ""
	return c.withStorage(ctx, id, answer)
}

// creationSteps builds a staged table's first version from nothing.
func creationSteps(meta table.Metadata) []table.Update {
	const lastAdded = -1
	return []table.Update{
		table.NewAssignUUIDUpdate(meta.TableUUID()), table.NewUpgradeFormatVersionUpdate(meta.Version()),
		table.NewAddSchemaUpdate(meta.CurrentSchema()), table.NewSetCurrentSchemaUpdate(lastAdded),
		table.NewAddPartitionSpecUpdate(new(meta.PartitionSpec()), true), table.NewSetDefaultSpecUpdate(lastAdded),
		table.NewAddSortOrderUpdate(new(meta.SortOrder())), table.NewSetDefaultSortOrderUpdate(lastAdded),
		table.NewSetLocationUpdate(meta.Location()), table.NewSetPropertiesUpdate(meta.Properties()),
	}
}

func (c *restCatalog) commit(ctx context.Context, id Ident, p proposal) (version, error) {
	updates, lost := p.updates, ErrConflict
	if p.base.location == "" {
		updates, lost = append(creationSteps(p.base.meta), updates...), ErrTableExists
	}
	// No requirement can say "no new tag", and the server would drop one with its snapshot.
	if slices.ContainsFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateRemoveSnapshots }) {
		if moved, err := c.moved(ctx, id, p.base); err != nil || moved {
			return version{}, cmp.Or(err, ErrConflict)
		}
	}
	var answer restVersion
	err := c.do(ctx, http.MethodPost, restTable(id), jsonObject{"identifier": restIdent(id), "requirements": p.requirements, "updates": updates}, &answer)
	switch {
	case err == nil:
		return answer.version()
	case answered(err, http.StatusConflict), answered(err, http.StatusNotFound) && p.base.location != "":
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
	return meaning(c.do(ctx, http.MethodDelete, restTable(id), nil, nil), http.StatusNotFound, ErrNoTable)
}

func (c *restCatalog) rename(ctx context.Context, from, to Ident) error {
	err := c.do(ctx, http.MethodPost, "tables/rename", jsonObject{"source": restIdent(from), "destination": restIdent(to)}, nil)
	return meaning(err, http.StatusConflict, ErrTableExists)
}

type restListing struct {
	Identifiers []struct{ Name string }
	Namespaces  [][]string
	Next        string `json:"next-page-token"`
}

// list joins the pages of a listing. The path ends where a parameter can follow.
func (c *restCatalog) list(ctx context.Context, path string) (all restListing, err error) {
	for query := strings.TrimRight(path, "?&"); ; {
		var page restListing
		if err := c.do(ctx, http.MethodGet, query, nil, &page); err != nil {
			return all, err
		}
		all.Identifiers, all.Namespaces = append(all.Identifiers, page.Identifiers...), append(all.Namespaces, page.Namespaces...)
		if page.Next == "" {
			return all, nil
		}
		query = path + "pageToken=" + url.QueryEscape(page.Next)
	}
}

func (c *restCatalog) tables(ctx context.Context, namespace []string) (names []string, err error) {
	listing, err := c.list(ctx, restNamespace(namespace)+"/tables?")
	for _, id := range listing.Identifiers {
		names = append(names, id.Name)
	}
	return names, meaning(err, http.StatusNotFound, ErrNoNamespace)
}

func (c *restCatalog) namespaces(ctx context.Context) ([][]string, error) {
	top, err := c.list(ctx, "namespaces?")
	if err != nil {
		return nil, err
	}
	all := top.Namespaces
	for i := 0; i < len(all); i++ {
		parent := all[i]
		inner, err := c.list(ctx, "namespaces?parent="+restEscape(strings.Join(parent, restLevels))+"&")
		// It was just dropped, is closed to us, or the catalog has one level.
		if _, closed := errors.AsType[refusal](err); closed || answered(err, http.StatusNotFound) || answered(err, http.StatusBadRequest) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, namespace := range inner.Namespaces {
			if len(namespace) > len(parent) && slices.Equal(namespace[:len(parent)], parent) {
				all = append(all, namespace)
			}
		}
	}
	return all, nil
}

func (c *restCatalog) createNamespace(ctx context.Context, namespace []string, properties map[string]string) error {
	if len(namespace) > 1 { // some servers make no parent by themselves
		if err := c.createNamespace(ctx, namespace[:len(namespace)-1], nil); err != nil && !errors.Is(err, ErrNamespaceExists) {
			return err
		}
	}
	if properties == nil {
		properties = map[string]string{}
	}
	err := c.do(ctx, http.MethodPost, "namespaces", jsonObject{"namespace": namespace, "properties": properties}, nil)
	// A server that loses a race to create it may fail with its database's error.
	if answered(err, http.StatusInternalServerError) && c.do(ctx, http.MethodGet, restNamespace(namespace), nil, nil) == nil {
		return ErrNamespaceExists
	}
	return meaning(err, http.StatusConflict, ErrNamespaceExists)
}

func (c *restCatalog) dropNamespace(ctx context.Context, namespace []string) error {
	return meaning(c.do(ctx, http.MethodDelete, restNamespace(namespace), nil, nil), http.StatusNotFound, ErrNoNamespace)
}

func (c *restCatalog) close() error {
	c.client.CloseIdleConnections()
	return nil
}
