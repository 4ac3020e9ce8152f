package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"serac/internal/input/replication"
)

// listed is a table as the catalog has it now.
type listed struct {
	definition
	// Unfit says why it cannot be followed, and what mends that.
	Unfit string
	// Unsafe says that, in a publication, it would make the application's updates fail.
	Unsafe bool
	// Unlogged names its generated columns that the log does not have.
	Unlogged []string
}

// Obstacle implements replication.Match.
func (t *listed) Obstacle() string { return t.Unfit }

// A catalogRow is one of describeTables.
type catalogRow struct {
	OID                                  uint32
	Schema, Name, Identity, User, Owner  string
	Partitioned, Owned, Readable, Hidden bool
	Attributes                           int
	Key                                  []int
	Published                            *uint32
	Narrowed, LogsGenerated              bool
	Leaves                               []struct {
		leaf
		Name, Identity string
		Logged         bool
	}
	Columns []struct {
		Number, Modifier, Dimensions int
		Name, Generated              string
		Type, Written                uint32
		Filled                       bool
	}
}

const listTables = `SELECT c.oid, n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'`

// describeTables takes no lock on them, so that it never waits for someone's DDL.
const describeTables = `WITH RECURSIVE tree(root, oid, attached) AS (
	SELECT oid, oid, 0::int8 FROM pg_class WHERE oid = ANY ($1)
	UNION ALL SELECT root, c.oid, attached + i.xmin::text::int8
	FROM tree JOIN pg_inherits i ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid AND c.relispartition
), leaves AS (
	SELECT root, json_agg(json_build_object('oid', l.oid::int8, 'file', l.relfilenode::int8, 'name', l.oid::regclass::text,
		'attached', attached, 'identity', l.relreplident, 'logged', l.relpersistence = 'p' AND l.relkind = 'r') ORDER BY l.oid) AS list
	FROM tree JOIN pg_class l USING (oid) WHERE l.relkind <> 'p' GROUP BY root
)
SELECT json_build_object('oid', c.oid::int8, 'schema', n.nspname, 'name', c.relname, 'identity', c.relreplident,
	'user', quote_ident(current_user), 'owner', c.relowner::regrole::text, 'partitioned', c.relkind = 'p',
	'owned', pg_has_role(c.relowner, 'USAGE'), 'readable', has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
	'hidden', c.relrowsecurity AND row_security_active(c.oid), 'attributes', c.relnatts, 'leaves', leaves.list,
	'key', (SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index WHERE indrelid = c.oid AND indimmediate AND indisvalid
		AND CASE c.relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END),
	'published', CASE WHEN c.relkind = 'p' AND NOT p.pubviaroot THEN NULL WHEN r.oid IS NOT NULL THEN r.oid
		WHEN p.puballtables OR $3 AND (n.nspname, c.relname) IN (SELECT schemaname, tablename FROM pg_publication_tables WHERE pubname = $2)
		THEN p.oid END::int8,
	'narrowed', coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL,
	'logsGenerated', coalesce(to_jsonb(p) ->> 'pubgencols' = 's', p.oid IS NULL AND current_setting('server_version_num')::int >= 180000),
	'columns', (SELECT json_agg(json_build_object('number', attnum, 'name', attname, 'type', atttypid::int8, 'modifier', atttypmod,
			'dimensions', attndims, 'generated', attgenerated, 'written', a.xmin::text::int8, 'filled', atthasmissing OR EXISTS (
				SELECT FROM tree JOIN pg_attribute l ON l.attrelid = tree.oid
				WHERE c.relkind = 'p' AND root = c.oid AND l.attname = a.attname AND l.atthasmissing)) ORDER BY attnum)
		FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN leaves ON leaves.root = c.oid
LEFT JOIN pg_publication p ON p.pubname = $2 LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
WHERE c.oid = ANY ($1) ORDER BY n.nspname <> 'public', n.nspname, c.relname`

// list describes the tables that the source's options match.
func (s *source) list(ctx context.Context, conn *pgx.Conn, h head) ([]*listed, error) {
	rows, _ := conn.Query(ctx, listTables) // ForEachRow has the error
	var oids []uint32
	var oid uint32
	var schema, name string
	_, err := pgx.ForEachRow(rows, []any{&oid, &schema, &name}, func() error {
		if s.Wants(schema, name) {
			oids = append(oids, oid)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return describe(ctx, conn, h, oids...)
}

func describe(ctx context.Context, conn *pgx.Conn, h head, oids ...uint32) ([]*listed, error) {
	rows, _ := conn.Query(ctx, describeTables, oids, h.Publication, h.Borrowed) // CollectRows has the error
	found, err := pgx.CollectRows(rows, pgx.RowTo[catalogRow])
	if err != nil {
		return nil, err
	}
	var used []uint32
	for _, row := range found {
		for _, c := range row.Columns {
			used = append(used, c.Type)
		}
	}
	types, err := readTypes(ctx, conn, slices.Compact(slices.Sorted(slices.Values(used))))
	tables := make([]*listed, len(found))
	for i, row := range found {
		tables[i] = row.listed(types, h)
	}
	return tables, err
}

func (row catalogRow) listed(types typeCatalog, h head) *listed {
	t := &listed{definition: definition{
		Table: replication.Table{Schema: row.Schema, Name: row.Name, ID: fmt.Sprint(row.OID), Key: row.Key}, OID: row.OID,
		Partitioned: row.Partitioned, Full: row.Identity == "f" && !row.Partitioned, Attributes: row.Attributes, Facts: map[int]facts{},
	}}
	if row.Published != nil {
		t.Published = *row.Published
	}
	for _, l := range row.Leaves {
		t.Leaves = append(t.Leaves, l.leaf)
	}
	for _, c := range row.Columns {
		if c.Generated == "v" || c.Generated == "s" && !row.LogsGenerated {
			t.Unlogged = append(t.Unlogged, c.Name)
			continue
		}
		mapped, labels := types.mapped(c.Type, c.Modifier, c.Dimensions)
		t.Columns = append(t.Columns, replication.Column{Number: c.Number, Name: c.Name, Type: mapped})
		t.Facts[c.Number] = facts{c.Type, c.Written, c.Filled, labels, types.parts(c.Type, false)}
	}
	t.Unsafe, t.Unfit = row.unsafe(t) != "", cmp.Or(row.unsafe(t), row.unfit(t, h))
	return t
}

// unsafe says why a table's updates and deletes would fail, or go unlogged, if it were published.
func (row catalogRow) unsafe(t *listed) string {
	name := quoted(row.Schema, row.Name)
	switch {
	case row.Key == nil && row.Partitioned:
		return "it is partitioned and has no primary key; ALTER TABLE " + name + " ADD PRIMARY KEY (…)"
	case row.Key == nil && row.Identity != "f":
		return "it has no replica identity (a primary key that is not deferrable would be one), so publishing it would make its updates fail; " +
			"ALTER TABLE " + name + " REPLICA IDENTITY FULL"
	case slices.ContainsFunc(row.Key, func(number int) bool { return t.Find(number) < 0 }), row.Identity == "f" && t.Unlogged != nil:
		return "its replica identity has a generated column, which the log lacks; give it a primary key of plain columns, and " +
			"ALTER TABLE " + name + " REPLICA IDENTITY DEFAULT"
	}
	for _, l := range row.Leaves {
		switch {
		case !l.Logged:
			return l.Name + " is not in the log; ALTER TABLE " + l.Name + " SET LOGGED"
		case row.Partitioned && (l.Identity == "n" || l.Identity != "f" && l.Identity != row.Identity):
			return "its partition " + l.Name + " has another replica identity; ALTER TABLE " + l.Name + " REPLICA IDENTITY FULL"
		}
	}
	return ""
}

func (row catalogRow) unfit(t *listed, h head) string {
	name := quoted(row.Schema, row.Name)
	switch {
	case len(t.Columns) == 0:
		return "it has no column"
	case !row.Readable:
		return fmt.Sprintf("it cannot be read; GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %[2]s", quoted(row.Schema), row.User, name)
	case row.Hidden:
		return "a policy would hide some of its rows from the copy; ALTER ROLE " + row.User + " BYPASSRLS"
	case row.Narrowed:
		return "the publication has only some of its rows or columns; add it with no WHERE and no list of columns"
	case h.Borrowed && t.Published == 0:
		return fmt.Sprintf("it is not published; ALTER PUBLICATION %s SET (publish_via_partition_root); ALTER PUBLICATION %[1]s ADD TABLE %s",
			quoted(h.Publication), name)
	case t.Published == 0 && !row.Owned:
		return fmt.Sprintf("only its owner can publish it; GRANT %s TO %s, or have that role make a publication and set '%s'",
			row.Owner, row.User, publicationOption)
	}
	return ""
}

// warnings say what a source does not get of some tables.
func (s *source) warnings(tables []*listed) (warnings []string) {
	for _, t := range tables {
		if t.Unfit != "" {
			warnings = append(warnings, replication.LeftOut(t))
		} else if t.Unlogged != nil && s.Mirror {
			warnings = append(warnings, t.String()+" is mirrored without "+strings.Join(t.Unlogged, ", ")+
				", since the log has no generated column; compute it in a query")
		}
	}
	return warnings
}
