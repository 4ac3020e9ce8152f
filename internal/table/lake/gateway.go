package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"serac/internal/base/reword"
	"serac/internal/table/catalog"
	"serac/internal/table/filestore"
)

// Gateway is a catalog as a client of Iceberg's REST protocol may use it. It takes and gives that protocol's JSON.
// The client writes its own files, and chooses no place at which Serac would read, write or delete.
type Gateway struct {
	*Catalog
	// Vet, if set, can refuse a commit. before is nil for a new table.
	Vet func(before, after *Table) error

	mu sync.Mutex
	// offered are the latest folders that the catalog has chosen for staged tables, oldest first.
	offered []offer
}

// What a Gateway says of a request that changed nothing.
var (
	ErrMalformed   = errors.New("the request is not valid")
	ErrForbidden   = errors.New("the request is not allowed")
	ErrUnsupported = errors.New("the catalog cannot do that")
	// ErrUnmet means that the client planned on a version which is no longer the current one.
	ErrUnmet = errors.New("a requirement is not met")
)

// Verdict returns an error that matches a kind, and has only its own message.
func Verdict(kind error, format string, args ...any) error {
	return reword.Error(kind, fmt.Sprintf(format, args...))
}

// Refused reports whether an error is a catalog's answer that trying again will not change.
func Refused(err error) bool { return catalog.Refused(err) }

// HoldsNoViews reports whether that is what an error says of a catalog.
func HoldsNoViews(err error) bool { return errors.Is(err, catalog.ErrNoViews) }

func decodeRequest(body []byte, into any) error {
	if err := catalog.Unmarshal(body, into); err != nil {
		return Verdict(ErrMalformed, "the request's JSON does not follow Iceberg's REST protocol: %v", err)
	}
	return nil
}

// StorageHints are the catalog's properties that say where its store is. None of them opens it.
func (g *Gateway) StorageHints() map[string]string {
	hints := map[string]string{}
	for _, key := range []string{"s3.endpoint", "s3.path-style-access", "s3.region", "client.region"} {
		if value := g.properties[key]; value != "" && !strings.ContainsAny(value, "@?") {
			hints[key] = value
		}
	}
	return hints
}

// Children lists the namespaces directly below one, which may be the empty one.
func (g *Gateway) Children(ctx context.Context, parent []string) (children [][]string, err error) {
	all, err := g.namespaces(ctx, catalog.Scope{Near: parent, UpTo: 1}) // with 0, a catalog need only say whether the parent is there
	found := len(parent) == 0
	for _, namespace := range all {
		if len(namespace) < len(parent) || !slices.EqualFunc(namespace[:len(parent)], parent, strings.EqualFold) {
			continue
		}
		if found = true; len(namespace) > len(parent) {
			children = append(children, namespace[:len(parent)+1])
		}
	}
	if err == nil && !found {
		err = fmt.Errorf("namespace %s %w", catalog.Dotted(parent), ErrNoNamespace)
	}
	return slices.CompactFunc(children, slices.Equal), err
}

// Namespace gives the stored spelling of one, which may exist only as the parent of another.
func (g *Gateway) Namespace(ctx context.Context, namespace []string) ([]string, error) {
	stored, found, err := g.namespaceSpelling(ctx, namespace)
	if found || closed(err) {
		return stored, nil
	} else if err == nil {
		_, err = g.Children(ctx, namespace)
	}
	return stored, err
}

// NamespaceProperties describes a namespace that is spelled as it is stored.
func (g *Gateway) NamespaceProperties(ctx context.Context, namespace []string) (map[string]string, error) {
	properties := map[string]string{}
	stored, err := g.backend.NamespaceProperties(ctx, namespace)
	if err != nil {
		return nil, fmt.Errorf("namespace %s: %w", catalog.Dotted(namespace), err)
	}
	maps.Copy(properties, stored)
	return properties, nil
}

// NewNamespace is CreateNamespace for a client.
func (g *Gateway) NewNamespace(ctx context.Context, namespace []string, properties map[string]string) error {
	if len(namespace) == 0 || slices.Contains(namespace, "") {
		return Verdict(ErrMalformed, "a namespace needs a name")
	}
	if err := checkNoFolder(slices.Collect(maps.Keys(properties))); err != nil {
		return err
	}
	if _, keeps := g.backend.(catalog.NamespaceEditor); !keeps {
		delete(properties, "owner") // Spark adds it unasked
	}
	return g.CreateNamespace(ctx, namespace, properties)
}

// ChangeNamespace sets some properties of a namespace that is spelled as it is stored, and removes others.
func (g *Gateway) ChangeNamespace(ctx context.Context, namespace []string, set map[string]string, unset []string) error {
	editor, ok := g.backend.(catalog.NamespaceEditor)
	if !ok {
		return Verdict(ErrUnsupported, "Serac changes a namespace's properties only in a 'sql' or 'rest' catalog; use this catalog's own tools")
	}
	if err := checkNoFolder(append(slices.Collect(maps.Keys(set)), unset...)); err != nil {
		return err
	}
	return editor.ChangeNamespace(ctx, namespace, set, unset)
}

func checkNoFolder(keys []string) error {
	for _, key := range keys {
		if strings.EqualFold(key, catalog.LocationKey) || strings.EqualFold(key, "locationUri") {
			return Verdict(ErrForbidden, "the server chooses a namespace's folder; leave '%s' out, or create the namespace with serac sql", key)
		}
	}
	return nil
}

// Answer is the protocol's description of the table. It has no keys and no settings, whatever a catalog behind this one has given.
func (t *Table) Answer() ([]byte, error) {
	if t.loaded.Barred != nil {
		return nil, fmt.Errorf("table %s: %w", t.id, t.loaded.Barred)
	}
	return describedAs(t.loaded.Location, t.meta)
}

// Answer is the protocol's description of the view.
func (v *View) Answer() ([]byte, error) { return describedAs(v.loaded.Location, v.loaded.Meta) }

func describedAs(location string, meta any) ([]byte, error) {
	return catalog.Marshal(struct {
		Location string   `json:"metadata-location,omitempty"`
		Metadata any      `json:"metadata"`
		Config   struct{} `json:"config"`
	}{Location: location, Metadata: meta})
}

// sameFolder is true of two spellings of one.
func sameFolder(files filestore.Storage, a, b string) bool {
	return files.Host(a) == files.Host(b) && files.Key(a) == files.Key(b)
}
