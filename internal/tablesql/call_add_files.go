package tablesql

import (
	"context"
	"slices"
	"strings"

	"serac/internal/base/render"
	"serac/internal/migrate/hive"
	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
)

func (in *invocation) addFiles(ctx context.Context) (*result, error) {
	dir, err := sourceFolder(in.values["source_table"])
	if err != nil {
		return nil, err
	}
	opts := hive.AddOptions{Only: map[string]string{}}
	for pair := range slices.Chunk(in.lists["partition_filter"], 2) {
		if len(pair) < 2 {
			return nil, syntax.Errorf(pair[0].at, "this partition column has no value; write map('column', 'value', …)")
		}
		opts.Only[pair[0].text] = pair[1].text
	}
	if c, given := in.values["check_duplicate_files"]; given {
		check, err := c.boolean()
		opts.AllowDuplicates = !check
		if err != nil {
			return nil, err
		}
	}
	return in.retry(ctx, func(t *lake.Table) (*result, error) {
		report, err := hive.AddFiles(ctx, in.conn, t, dir, opts)
		if err != nil {
			return nil, err
		}
		in.note("%s: %s added", t.Ident(), render.Count(report.Rows, "row"))
		for _, note := range slices.Concat(report.Notes, report.Folder.Remarks(3)) {
			in.note("%s", note)
		}
		var partitions int64
		if report.Files > 0 {
			partitions, _ = constant{text: report.Table.Head().Summary["changed-partition-count"]}.integer() // every commit has it
		}
		return newResult("added_files_count", "changed_partition_count").add(report.Files, partitions), nil
	})
}

// sourceFolder reads Spark's `parquet`.`path`.
func sourceFolder(c constant) (string, error) {
	name, err := syntax.ParseName(c.text, c.at)
	if err == nil && len(name.Parts) == 2 {
		switch format := strings.ToLower(name.Parts[0]); format {
		case "parquet":
			return name.Parts[1], nil
		case "orc", "avro":
			return "", syntax.Errorf(c.at, "Serac cannot read %s; have Hive or Spark write the table as Parquet, and add that folder",
				strings.ToUpper(format))
		case "csv", "json":
			return "", syntax.Errorf(c.at, "a table can adopt only Parquet; use serac migrate --copy, which rewrites the rows")
		}
	}
	return "", syntax.Errorf(c.at, "name the folder that holds the files, as in source_table => '`parquet`.`lake/events`'")
}
