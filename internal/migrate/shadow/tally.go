package shadow

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/render"
	"serac/internal/migrate/hive"
	"serac/internal/sql/duck"
	"serac/internal/table/lake"
	"serac/internal/table/tableio"
)

// SampledPartitions is how many of the partitions that differ get sample rows.
const SampledPartitions = 10

// tally sums up one side of one partition. Checksums are sums of hashes, so they
// ignore order but, unlike an XOR, not a row that is there twice.
type tally struct {
	rows     int64
	checksum string // of whole rows
	nulls    []int64
	sums     []string
}

// hashed is what stands for a value in a checksum. DuckDB's hash of a nested value
// takes an empty list for NULL, and that of a map depends on its order.
func hashed(f arrow.Field) string {
	name := duck.Ident(f.Name)
	switch {
	case f.Type.ID() == arrow.MAP:
		return "CAST(list_sort(map_entries(" + name + ")) AS VARCHAR)"
	case lake.Children(f.Type) != nil:
		return "CAST(" + name + " AS VARCHAR)"
	}
	return name
}

func (c *comparison) rowHash() string {
	var values []string
	for _, f := range c.columns {
		values = append(values, hashed(f))
	}
	return "hash(hash(" + strings.Join(values, ", ") + "))" // the inner one only combines
}

// partitionSQL spells a row's partition as a JSON array of text.
func (c *comparison) partitionSQL() string {
	var texts []string
	for _, key := range c.groups {
		texts = append(texts, "CAST("+duck.Ident(key.Name)+" AS VARCHAR)")
	}
	return "CAST(to_json([" + strings.Join(texts, ", ") + "]) AS VARCHAR)"
}

func (c *comparison) tallies(ctx context.Context, step, rows string) (map[string]tally, error) {
	if c.opts.Progress != nil {
		c.opts.Progress(step, 0, 0)
	}
	items := []string{c.partitionSQL(), "count(*)", "CAST(sum(" + c.rowHash() + ") AS VARCHAR)"}
	for _, f := range c.columns {
		name := duck.Ident(f.Name)
		items = append(items, "count(*) - count("+name+")",
			fmt.Sprintf("count(%s) || ' ' || coalesce(sum(CASE WHEN %[1]s IS NOT NULL THEN hash(%s) END), 0)", name, hashed(f)))
	}
	var groups []string
	for _, key := range c.groups {
		groups = append(groups, duck.Ident(key.Name))
	}
	table, err := c.conn.Strings(ctx, "SELECT "+strings.Join(items, ", ")+" FROM ("+rows+") GROUP BY ("+strings.Join(groups, ", ")+
		") HAVING count(*) > 0")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", step, err)
	}
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64) // it is a count
		return n
	}
	all := map[string]tally{}
	for _, row := range table {
		t := tally{rows: number(row[1]), checksum: row[2]}
		for pair := range slices.Chunk(row[3:], 2) {
			t.nulls, t.sums = append(t.nulls, number(pair[0])), append(t.sums, pair[1])
		}
		all[row[0]] = t
	}
	return all, nil
}

func (c *comparison) compare(ctx context.Context, folderRows, tableRows string) error {
	folder, err := c.tallies(ctx, "reading the folder", folderRows)
	if err != nil {
		return err
	}
	table, err := c.tallies(ctx, "reading the table", tableRows)
	if err != nil {
		return err
	}
	both := maps.Clone(folder)
	maps.Copy(both, table)
	c.Partitions = len(both)
	if len(both) == 0 {
		return errors.New("neither side has a row to compare, which proves nothing; check --where")
	}
	for _, partition := range slices.Sorted(maps.Keys(both)) {
		f, t := folder[partition], table[partition]
		c.FolderRows, c.TableRows = c.FolderRows+f.rows, c.TableRows+t.rows
		if f.rows != t.rows || f.checksum != t.checksum || !slices.Equal(f.sums, t.sums) {
			d, err := c.difference(partition, f, t)
			c.Differences = append(c.Differences, d)
			if err != nil {
				return err
			}
		}
	}
	c.Equal = len(c.Differences)+len(c.Missing) == 0
	return c.sample(ctx, folderRows, tableRows)
}

func (c *comparison) difference(partition string, folder, table tally) (Difference, error) {
	d := Difference{FolderRows: folder.rows, TableRows: table.rows, Columns: []ColumnDifference{}, OnlyInFolder: []json.RawMessage{},
		OnlyInTable: []json.RawMessage{}}
	if err := json.Unmarshal([]byte(partition), &d.values); err != nil {
		return d, err
	}
	d.Partition = hive.Label(c.Columns[:len(c.groups)], d.values)
	for i, f := range c.columns {
		if folder.rows > 0 && table.rows > 0 && (folder.nulls[i] != table.nulls[i] || folder.sums[i] != table.sums[i]) {
			d.Columns = append(d.Columns, ColumnDifference{f.Name, folder.nulls[i], table.nulls[i], folder.sums[i] != table.sums[i]})
		}
	}
	return d, nil
}

// sample finds rows that one side has more often than the other.
func (c *comparison) sample(ctx context.Context, folderRows, tableRows string) error {
	sampled := c.Differences[:min(len(c.Differences), SampledPartitions)]
	if len(sampled) == 0 || c.opts.Samples == 0 {
		return nil
	}
	if c.opts.Progress != nil {
		c.opts.Progress("finding sample rows", 0, 0)
	}
	var cases, members []string
	for i, d := range sampled {
		test := "true"
		for k, key := range c.groups {
			test += " AND " + duck.Ident(key.Name)
			if d.values[k] == nil {
				test += " IS NULL"
			} else {
				test += " = " + tableio.CastSQL(duck.Literal(*d.values[k]), key)
			}
		}
		cases = append(cases, fmt.Sprintf("WHEN %s THEN %d", test, i))
	}
	for _, f := range c.columns {
		members = append(members, duck.Ident(f.Name))
	}
	side := func(rows string, sign int) string {
		return fmt.Sprintf("SELECT CASE %s END AS part, %s AS digest, %d AS sign, struct_pack(%s) AS content FROM (%s)",
			strings.Join(cases, " "), c.rowHash(), sign, strings.Join(members, ", "), rows)
	}
	rows, err := c.conn.Query(ctx, fmt.Sprintf(`SELECT part, sum(sign) > 0 AS in_folder, any_value(content) AS sample
		FROM (%s UNION ALL %s) WHERE part IS NOT NULL
		GROUP BY part, digest HAVING sum(sign) <> 0 QUALIFY row_number() OVER (PARTITION BY part, in_folder ORDER BY sample) <= %d ORDER BY ALL`,
		side(folderRows, 1), side(tableRows, -1), c.opts.Samples))
	if err != nil {
		return err
	}
	defer rows.Close()
	var lines bytes.Buffer
	if err := render.Rows(&lines, render.Options{Format: render.JSON, Zone: c.opts.Zone},
		[]render.Column{{Name: "Part"}, {Name: "InFolder"}, {Name: "Row"}}, rows); err != nil {
		return err
	}
	for line := range bytes.Lines(lines.Bytes()) {
		var s struct {
			Part     int
			InFolder bool
			Row      json.RawMessage
		}
		if err := json.Unmarshal(line, &s); err != nil {
			return err
		}
		if d := &sampled[s.Part]; s.InFolder {
			d.OnlyInFolder = append(d.OnlyInFolder, s.Row)
		} else {
			d.OnlyInTable = append(d.OnlyInTable, s.Row)
		}
	}
	return nil
}
