package mysql

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"serac/internal/input/replication"
)

// listed is a table as the catalog has it now.
type listed struct {
	definition
	// unfit says why it cannot be followed, and what mends that.
	unfit  string
	engine string
	// rows and rowBytes are the server's estimates.
	rows, rowBytes int64
	// sorted counts the first columns of the key by which its index can give ranges.
	sorted int
	// cascades names its foreign keys that change its rows.
	cascades []string
}

// Obstacle implements replication.Match.
func (t *listed) Obstacle() string { return t.unfit }

func (t *listed) refuse(format string, args ...any) {
	t.unfit = cmp.Or(t.unfit, fmt.Sprintf(format, args...))
}

func (d *definition) quoted() string { return quoted(d.Schema, d.Name) }

// catalog reads information_schema for some tables of a database.
type catalog struct {
	*conn
	server *server
	only   string
	tables map[string]*listed
}

// list describes the tables that the source's options match, or only the one of a name.
func (s *source) list(c *conn, v *server, only string) ([]*listed, error) {
	for attempts := 10; ; attempts-- {
		tables, err := s.listOnce(c, v, only)
		// MariaDB has the name of a table that DDL is replacing, and nothing else.
		bare := func(t *listed) bool { return t.Columns == nil || t.engine == "" }
		if err != nil || attempts == 0 || !slices.ContainsFunc(tables, bare) {
			return tables, err
		}
		time.Sleep(quiet)
	}
}

func (s *source) listOnce(c *conn, v *server, only string) ([]*listed, error) {
	cat := catalog{c, v, only, map[string]*listed{}}
	rows, err := cat.view("tables", "table_schema", "table_type, engine, table_rows, avg_row_length", "table_name")
	if err != nil {
		return nil, err
	}
	var tables []*listed
	for _, row := range rows {
		name, kind, engine := row[0], row[1], row[2]
		if !s.Wants(v.database, name) || kind != "BASE TABLE" && kind != "SYSTEM VERSIONED" {
			continue
		}
		t := &listed{rows: number(row[3]), rowBytes: number(row[4]), engine: engine}
		t.Schema, t.Name = v.database, name
		if kind != "BASE TABLE" {
			t.refuse("its log has its history among its rows; ALTER TABLE %s DROP SYSTEM VERSIONING", t.quoted())
		}
		if engine == "" {
			t.refuse("the server cannot open it; CHECK TABLE %s", t.quoted())
		} else if engine != "InnoDB" && engine != "ROCKSDB" {
			t.refuse("its engine %s has no transactions, so no copy would agree with the log; ALTER TABLE %s ENGINE = InnoDB", engine, t.quoted())
		}
		tables, cat.tables[name] = append(tables, t), t
	}
	for _, read := range []func() error{cat.readColumns, cat.readKeys, cat.readCascades} {
		if err := read(); err != nil {
			return nil, err
		}
	}
	for _, t := range tables {
		if t.Columns == nil {
			t.refuse("the catalog has none of its columns; GRANT SELECT ON %s TO %s", t.quoted(), v.account)
		}
	}
	return tables, s.checkLocking(c, v, tables)
}

// view gives rows that start with a table's name. The server may compare names without their letter case, so this does it again.
func (c catalog) view(view, schema, columns, order string) ([][]string, error) {
	where := schema + " = " + literal(c.server.database)
	if c.only != "" {
		where += " AND table_name = " + literal(c.only)
	}
	rows, err := c.ask(fmt.Sprintf("SELECT table_name, %s, %s FROM information_schema.%s WHERE %s ORDER BY %s",
		columns, schema, view, where, order))
	return slices.DeleteFunc(rows, func(row []string) bool {
		return c.server.fold(row[len(row)-1]) != c.server.database || c.only != "" && row[0] != c.only
	}), err
}

func (c catalog) readColumns() error {
	rows, err := c.view("columns", "table_schema", "column_name, data_type, column_type, character_set_name, privileges, ordinal_position",
		"ordinal_position")
	for _, row := range rows {
		t := c.tables[row[0]]
		if t == nil {
			continue
		}
		name, f := row[1], facts{Kind: row[2], Declared: row[3], Charset: row[4]}
		col := f.column()
		switch {
		case !strings.Contains(row[5], "select") || number(row[6]) != int64(len(t.Columns)+1):
			t.refuse("it cannot be read; GRANT SELECT ON %s TO %s", t.quoted(), c.server.account)
		case col.family == unknown:
			t.refuse("the log's form of its column %s (%s) is not known; ALTER TABLE %s MODIFY it to a plain type", name, f.Declared, t.quoted())
		case col.family.hasText() && col.toUTF8 == nil:
			t.refuse("its column %s has the character set %s; ALTER TABLE %s CONVERT TO CHARACTER SET utf8mb4", name, f.Charset, t.quoted())
		case col.unsure && c.server.settings["binlog_row_metadata"] != "FULL":
			t.refuse("the catalog has a ? in a label of its column %s, which may stand for another character; %s", name,
				c.server.set("binlog_row_metadata", "'FULL'"))
		}
		t.Columns, t.Facts = append(t.Columns, replication.Column{Number: len(t.Columns) + 1, Name: name, Type: col.stored}), append(t.Facts, f)
	}
	return err
}

// readKeys takes the primary key, or else the first unique one, that is of whole columns that cannot be NULL.
func (c catalog) readKeys() error {
	rows, err := c.view("statistics", "table_schema", "index_name, non_unique, column_name, sub_part, nullable, index_type, collation",
		"BINARY table_name, index_name <> 'PRIMARY', index_name, seq_in_index")
	for len(rows) > 0 {
		t, index := c.tables[rows[0][0]], rows[0][1]
		count := slices.IndexFunc(rows, func(row []string) bool { return row[0] != rows[0][0] || row[1] != index })
		if count < 0 {
			count = len(rows)
		}
		if t != nil && t.Key == nil {
			t.considerKey(index, rows[:count])
		}
		rows = rows[count:]
	}
	return err
}

func (t *listed) considerKey(index string, parts [][]string) {
	key, sorted := []int(nil), 0
	for i, part := range parts {
		at := slices.IndexFunc(t.Columns, func(c replication.Column) bool { return c.Name == part[3] })
		if at < 0 || part[2] != "0" || part[4] != "" || part[5] == "YES" || part[6] != "BTREE" && part[6] != "LSMTREE" {
			return
		}
		if sorted == i && part[7] == parts[0][7] && t.Facts[at].column().family.bounds() {
			sorted++
		}
		key = append(key, at+1)
	}
	t.Key, t.KeyIndex, t.sorted = key, index, sorted
}

var cascade = regexp.MustCompile("(?m)^ *CONSTRAINT `(.*)` FOREIGN KEY .* ON (?:DELETE|UPDATE) (?:CASCADE|SET )")

// readCascades reads the tables' statements, since MariaDB hides referential_constraints from a user who may only SELECT.
func (c catalog) readCascades() error {
	if c.only != "" { // they are only for the warnings
		return nil
	}
	rows, err := c.view("key_column_usage", "table_schema", "referenced_table_name", "table_name")
	asked := map[*listed]bool{}
	for _, row := range rows {
		t := c.tables[row[0]]
		if t == nil || row[1] == "" || t.unfit != "" || asked[t] {
			continue
		}
		asked[t] = true
		created, err := c.one("SHOW CREATE TABLE " + t.quoted())
		if codeOf(err) == gomysql.ER_NO_SUCH_TABLE || denied(err) {
			continue
		} else if err != nil {
			return err
		}
		for _, found := range cascade.FindAllStringSubmatch(created[1], -1) {
			t.cascades = append(t.cascades, strings.ReplaceAll(found[1], "``", "`"))
		}
	}
	return err
}

// checkLocking refuses the tables whose copy needs a lock that the user may not take. It asks for one on a table that is not there.
func (s *source) checkLocking(c *conn, v *server, tables []*listed) error {
	locked := slices.DeleteFunc(slices.Clone(tables), func(t *listed) bool { return s.keyed(&t.definition) })
	if c.maria || len(locked) == 0 {
		return nil
	}
	switch err := c.exec("LOCK TABLES " + quoted(v.database, "serac_"+rand.Text()) + " READ"); {
	case codeOf(err) == gomysql.ER_DBACCESS_DENIED_ERROR:
		for _, t := range locked {
			t.refuse("with no primary key, its copy starts under a brief lock; GRANT LOCK TABLES ON %s.* TO %s", quoted(v.database), v.account)
		}
	case codeOf(err) == 0:
		return err
	}
	return nil
}

func (s *source) tableFaults(tables []*listed, begun bool) replication.Faults {
	return replication.TableFaults(s.Options, tables, begun, "'table-name'")
}

// warnings say what a source does not get of some tables.
func (v *server) warnings(tables []*listed) (warnings []string) {
	if len(v.only)+len(v.ignored) > 0 {
		warnings = append(warnings, "the log lacks DDL, such as TRUNCATE, from a session that uses a database which is filtered out; "+
			"start the server with no --binlog-do-db or --binlog-ignore-db")
	}
	for _, t := range tables {
		if t.unfit != "" {
			warnings = append(warnings, replication.LeftOut(t))
			continue
		}
		for _, name := range t.cascades {
			warnings = append(warnings, fmt.Sprintf("%s misses what its foreign key %s deletes or updates, since the log has no cascade; "+
				"have the application change those rows itself, and ALTER TABLE %s DROP FOREIGN KEY %s, or add it again with RESTRICT",
				t, name, t.quoted(), quoted(name)))
		}
	}
	return warnings
}
