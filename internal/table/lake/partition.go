package lake

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"serac/internal/table/catalog"
	"serac/internal/table/filestore"
)

// partitioning is one partition spec with its types resolved.
type partitioning struct {
	spec iceberg.PartitionSpec
	// schema is the newest that has all the source columns.
	schema *iceberg.Schema
	fields []partitionField
}

type partitionField struct {
	iceberg.PartitionField
	source, result iceberg.Type
}

func (t *Table) partitioning(specID int) (*partitioning, error) {
	spec := t.meta.PartitionSpecByID(specID)
	if spec == nil {
		return nil, fmt.Errorf("table %s has no partition spec %d", t.id, specID)
	}
	p := &partitioning{spec: *spec, schema: t.meta.CurrentSchema()}
	lacksSource := func(f iceberg.PartitionField) bool {
		_, ok := p.schema.FindFieldByID(f.SourceID())
		return !ok
	}
	fields := specFields(*spec)
	if slices.ContainsFunc(fields, lacksSource) {
		for _, p.schema = range slices.Backward(t.meta.Schemas()) {
			if !slices.ContainsFunc(fields, lacksSource) {
				break
			}
		}
	}
	for i, result := range spec.PartitionType(p.schema).FieldList {
		source, _ := p.schema.FindTypeByID(fields[i].SourceID())
		p.fields = append(p.fields, partitionField{fields[i], source, result.Type})
	}
	return p, nil
}

// checkDecimals refuses what iceberg-go cannot put in a manifest, where it gives every decimal type the same name.
func (p *partitioning) checkDecimals(id Ident) error {
	decimals := slices.DeleteFunc(slices.Clone(p.fields), func(f partitionField) bool {
		_, decimal := f.result.(iceberg.DecimalType)
		return !decimal
	})
	for _, f := range decimals {
		if !f.result.Equals(decimals[0].result) {
			return catalog.Refusal(fmt.Sprintf("table %s is partitioned by decimals of two types, %s and %s, which Serac cannot write; "+
				"run ALTER TABLE %[1]s DROP PARTITION FIELD %[3]s, or replace that field with a bucket", id, decimals[0].Name, f.Name))
		}
	}
	return nil
}

// partitionings resolves each spec once.
type partitionings struct {
	table *Table
	byID  map[int32]*partitioning
}

func (t *Table) partitionings() partitionings { return partitionings{t, map[int32]*partitioning{}} }

func (ps partitionings) get(specID int32) (p *partitioning, err error) {
	p = ps.byID[specID]
	if p == nil {
		p, err = ps.table.partitioning(int(specID))
		ps.byID[specID] = p
	}
	return p, err
}

func (p *partitioning) valuesOf(f DataFile) []Value {
	stored := f.file.Partition()
	values := make([]Value, len(p.fields))
	for i, field := range p.fields {
		values[i] = toValue(stored[field.FieldID])
	}
	return values
}

func (p *partitioning) encode(values []Value) (map[int][]byte, error) {
	encoded := map[int][]byte{}
	for i, f := range p.fields {
		if values[i] == nil {
			continue
		}
		var err error
		encoded[f.FieldID], err = encodeValue(f.result, values[i])
		if err != nil {
			return nil, fmt.Errorf("partition field %s: %w", f.Name, err)
		}
	}
	return encoded, nil
}

// native gives the values as iceberg-go's manifest writer takes them.
func (p *partitioning) native(values []Value) map[int]any {
	out := make(map[int]any, len(values))
	for i, f := range p.fields {
		out[f.FieldID] = nil
		if literal, ok := toLiteral(f.result, values[i]); ok {
			out[f.FieldID] = literal.Any()
		}
	}
	return out
}

// folders names the partition for people who browse the files. Nothing reads it back.
func (p *partitioning) folders(values []Value) []string {
	native := p.native(values)
	names := make([]string, len(p.fields))
	for i, f := range p.fields {
		names[i] = filestore.Shorten(url.QueryEscape(f.Name) + "=" + url.QueryEscape(f.Transform.ToHumanStrType(f.result, native[f.FieldID])))
	}
	return names
}

// PartitionName spells a file's partition for people. It is empty for a file that has none.
func (t *Table) PartitionName(f DataFile) string {
	p, err := t.partitioning(int(f.file.SpecID()))
	if err != nil {
		return err.Error()
	}
	native := p.native(p.valuesOf(f))
	names := make([]string, len(p.fields))
	for i, field := range p.fields {
		names[i] = field.Name + "=" + field.Transform.ToHumanStrType(field.result, native[field.FieldID])
	}
	return strings.Join(names, ", ")
}

// avroSpec renames the fields as Spark does in a manifest, since Avro refuses a
// name like "order date". Readers go by field id.
func (p *partitioning) avroSpec() iceberg.PartitionSpec {
	fields := specFields(p.spec)
	for i, f := range fields {
		var name strings.Builder
		for at, r := range f.Name {
			digit := r >= '0' && r <= '9'
			switch {
			case r == '_' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || digit && at > 0:
				name.WriteRune(r)
			case digit:
				name.WriteString("_" + string(r))
			default:
				fmt.Fprintf(&name, "_x%X", r)
			}
		}
		fields[i] = iceberg.PartitionField{SourceIDs: f.SourceIDs, FieldID: f.FieldID, Name: name.String(), Transform: f.Transform}
	}
	return iceberg.NewPartitionSpecID(p.spec.ID(), fields...)
}
