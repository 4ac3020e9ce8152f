package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Namespaces lists the catalog's namespaces in order.
func (c *Catalog) Namespaces(ctx context.Context) ([][]string, error) {
	all, err := hooked(c.files.hook, "list", c.name, func() ([][]string, error) { return c.backend.namespaces(ctx) })
	if err != nil {
		return nil, fmt.Errorf("list the namespaces of catalog %s: %w", c.name, err)
	}
	slices.SortFunc(all, slices.Compare)
	return all, nil
}

// Tables lists the tables of a namespace in order.
func (c *Catalog) Tables(ctx context.Context, namespace []string) ([]Ident, error) {
	stored, found, err := c.namespaceSpelling(ctx, namespace)
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, fmt.Errorf("namespace %s %w", dotted(namespace), ErrNoNamespace)
	}
	return c.tablesIn(ctx, stored)
}

func (c *Catalog) tablesIn(ctx context.Context, namespace []string) ([]Ident, error) {
	names, err := hooked(c.files.hook, "list", dotted(namespace), func() ([]string, error) { return c.backend.tables(ctx, namespace) })
	if err != nil {
		return nil, fmt.Errorf("list the tables of %s: %w", dotted(namespace), err)
	}
	slices.Sort(names)
	ids := make([]Ident, len(names))
	for i, name := range names {
		ids[i] = Ident{namespace, name}
	}
	return ids, nil
}

// CreateNamespace makes a namespace, or reports ErrNamespaceExists.
func (c *Catalog) CreateNamespace(ctx context.Context, namespace []string, properties map[string]string) error {
	if len(namespace) == 0 || slices.Contains(namespace, "") {
		return errors.New("a namespace needs a name")
	}
	_, found, err := c.namespaceSpelling(ctx, namespace)
	if err != nil {
		return err
	}
	if !found {
		err = c.files.hook.run("create", dotted(namespace), func() error { return c.backend.createNamespace(ctx, namespace, properties) })
	}
	if found || errors.Is(err, ErrNamespaceExists) {
		return fmt.Errorf("namespace %s %w", dotted(namespace), ErrNamespaceExists)
	}
	if err != nil {
		return fmt.Errorf("create namespace %s: %w", dotted(namespace), err)
	}
	return nil
}

// DropNamespace removes a namespace that holds no table.
func (c *Catalog) DropNamespace(ctx context.Context, namespace []string) error {
	tables, err := c.Tables(ctx, namespace)
	if err != nil {
		return err
	}
	if len(tables) > 0 {
		return fmt.Errorf("namespace %s still holds table %s; drop its tables first, or add CASCADE", dotted(namespace), tables[0].Name)
	}
	stored, _, err := c.namespaceSpelling(ctx, namespace)
	if err != nil {
		return err
	}
	if err := c.files.hook.run("drop", dotted(stored), func() error { return c.backend.dropNamespace(ctx, stored) }); err != nil {
		return fmt.Errorf("drop namespace %s: %w", dotted(stored), err)
	}
	return nil
}

// namespaceSpelling finds how the catalog spells a namespace.
func (c *Catalog) namespaceSpelling(ctx context.Context, namespace []string) (stored []string, found bool, err error) {
	all, err := c.Namespaces(ctx)
	if err != nil {
		return nil, false, err
	}
	stored, found, err = matchName(all, dotted, dotted(namespace))
	if !found {
		stored = namespace
	}
	return stored, found, err
}

// spelling finds how the catalog spells a table's name. When there is no such
// table, the result still has the stored spelling of its namespace.
func (c *Catalog) spelling(ctx context.Context, id Ident) (stored Ident, found bool, err error) {
	if id.Namespace, found, err = c.namespaceSpelling(ctx, id.Namespace); !found {
		return id, false, err
	}
	tables, err := c.tablesIn(ctx, id.Namespace)
	if err != nil {
		return id, false, err
	}
	if stored, found, err = matchName(tables, Ident.String, id.String()); !found {
		return id, false, err
	}
	return stored, true, nil
}

// matchName prefers the exact spelling, since other engines can make names that differ only in case.
func matchName[T any](all []T, name func(T) string, want string) (match T, found bool, err error) {
	var alike []T
	for _, candidate := range all {
		if name(candidate) == want {
			return candidate, true, nil
		}
		if strings.EqualFold(name(candidate), want) {
			alike = append(alike, candidate)
		}
	}
	switch len(alike) {
	case 0:
		return match, false, nil
	case 1:
		return alike[0], true, nil
	}
	return match, false, fmt.Errorf("%s could be %s or %s; spell it exactly", want, name(alike[0]), name(alike[1]))
}

func (c *Catalog) existing(ctx context.Context, id Ident) (Ident, error) {
	stored, found, err := c.spelling(ctx, id)
	if err == nil && !found {
		err = fmt.Errorf("table %s %w", id, ErrNoTable)
	}
	return stored, err
}

// claim checks that a name is free and makes its namespace.
func (c *Catalog) claim(ctx context.Context, id Ident) (Ident, error) {
	if id.Name == "" {
		return id, errors.New("a table needs a name")
	}
	id, found, err := c.spelling(ctx, id)
	if err != nil {
		return id, err
	}
	if found {
		return id, fmt.Errorf("table %s %w", id, ErrTableExists)
	}
	if err := c.CreateNamespace(ctx, id.Namespace, nil); err != nil && !errors.Is(err, ErrNamespaceExists) {
		return id, err
	}
	return id, nil
}

func dotted(parts []string) string { return strings.Join(parts, ".") }
