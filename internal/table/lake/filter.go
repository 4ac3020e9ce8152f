package lake

import (
	"math"
	"slices"

	"github.com/apache/iceberg-go"
)

// Filter is a condition by which a scan skips files. It only has to hold for
// every row that the reader wants: the reader still tests each row itself.
// The zero Filter skips nothing.
type Filter struct {
	Op       FilterOp
	Field    int   // the id of the column to test
	Value    Value // what a comparison compares it with
	Operands []Filter
}

// FilterOp is what a Filter tests. Comparisons follow DuckDB: NaN is above every number.
type FilterOp int

// The operators. And and Or take Operands; the others test Field.
const (
	And FilterOp = iota
	Or
	Equal
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
	IsNull
	NotNull
)

// mayHold evaluates the filter given an answer for each single test.
func (f Filter) mayHold(test func(Filter) bool) bool {
	switch f.Op {
	case And:
		return !slices.ContainsFunc(f.Operands, func(o Filter) bool { return !o.mayHold(test) })
	case Or:
		return slices.ContainsFunc(f.Operands, func(o Filter) bool { return o.mayHold(test) })
	}
	return test(f)
}

// span is what is known of the values in a file or a manifest. The zero span knows nothing.
type span struct {
	lower, upper       Value // nil when unknown
	noNulls, onlyNulls bool
	maybeNaN           bool
}

func (s span) mayHold(op FilterOp, v Value) bool {
	switch {
	case op == IsNull:
		return !s.noNulls
	case s.onlyNulls:
		return false
	case op == NotNull:
		return true
	}
	low, lowKnown := compareValues(s.lower, v)
	high, highKnown := compareValues(s.upper, v)
	switch op {
	case Less:
		return !lowKnown || low < 0
	case LessOrEqual:
		return !lowKnown || low <= 0
	case Greater:
		return !highKnown || high > 0 || s.maybeNaN
	case GreaterOrEqual:
		return !highKnown || high >= 0 || s.maybeNaN
	}
	return (!lowKnown || low <= 0) && (!highKnown || high >= 0)
}

// mayHold tests a source column through the partition fields made from it.
func (p *partitioning) mayHold(f Filter, spanOf func(field int) span) bool {
	for i, field := range p.fields {
		if field.SourceID() != f.Field {
			continue
		}
		if op, v, ok := field.project(f.Op, f.Value); ok && !field.trusted(spanOf(i)).mayHold(op, v) {
			return false
		}
	}
	return true
}

// project turns a test of the source column into one that holds for the partition value of every row that passes.
func (f partitionField) project(op FilterOp, v Value) (FilterOp, Value, bool) {
	switch f.Transform.(type) {
	case iceberg.IdentityTransform:
		return op, v, true
	case iceberg.VoidTransform, iceberg.UnknownTransform:
		return op, nil, false
	}
	if op == IsNull || op == NotNull {
		return op, nil, true
	}
	if op != Equal && !f.Transform.PreservesOrder() {
		return op, nil, false
	}
	// ts < midnight must not reach into the day that starts there.
	n, whole := v.(int64)
	switch op {
	case Less:
		op = LessOrEqual
		if whole && n-1 < n {
			v = n - 1
		}
	case Greater:
		op = GreaterOrEqual
		if whole && n+1 > n {
			v = n + 1
		}
	}
	result, ok := transformValue(f.Transform, f.source, v)
	return op, result, ok && result != nil
}

// trusted drops bounds that may have wrapped around, as Java's transforms do at the ends of a type.
func (f partitionField) trusted(s span) span {
	lower, _ := s.lower.(int64)
	upper, whole := s.upper.(int64)
	wrapped := false
	switch t := f.Transform.(type) {
	case iceberg.HourTransform:
		const nearest = 1<<32 - math.MaxInt64/microsPerHour - 1
		wrapped = lower <= -nearest || upper >= nearest
	case iceberg.TruncateTransform:
		width := int64(t.Width)
		wrapped = whole && (width > 1<<30 || upper > math.MaxInt64-width || lower <= math.MaxInt32 && upper > math.MaxInt32-width)
	}
	if wrapped {
		s.lower, s.upper = nil, nil
	}
	return s
}

func isFloat(t iceberg.Type) bool {
	return t == iceberg.PrimitiveTypes.Float32 || t == iceberg.PrimitiveTypes.Float64
}

func (p *partitioning) manifestMayHold(m iceberg.ManifestFile, filter Filter) bool {
	summaries := m.Partitions()
	if len(summaries) != len(p.fields) {
		return true
	}
	return filter.mayHold(func(f Filter) bool {
		return p.mayHold(f, func(i int) span {
			summary, t := summaries[i], p.fields[i].result
			s := span{noNulls: !summary.ContainsNull, maybeNaN: isFloat(t) && (summary.ContainsNaN == nil || *summary.ContainsNaN)}
			if summary.LowerBound != nil && summary.UpperBound != nil {
				s.lower, s.upper = decodeValue(t, *summary.LowerBound), decodeValue(t, *summary.UpperBound)
			}
			return s
		})
	})
}

// fileTester applies a filter to data files.
type fileTester struct {
	filter Filter
	types  map[int]iceberg.Type // of the columns that the filter tests
}

func (t *Table) newFileTester(filter Filter) fileTester {
	tester := fileTester{filter, map[int]iceberg.Type{}}
	var collect func(Filter)
	collect = func(f Filter) {
		if _, seen := tester.types[f.Field]; !seen && f.Op > Or {
			field, _ := t.field(f.Field)
			tester.types[f.Field] = field.Type
		}
		for _, o := range f.Operands {
			collect(o)
		}
	}
	collect(filter)
	return tester
}

func (ft fileTester) mayHold(p *partitioning, file DataFile) bool {
	if len(ft.types) == 0 {
		return ft.filter.mayHold(nil)
	}
	partition := p.valuesOf(file)
	d := file.file
	lower, upper, values, nulls, nans := d.LowerBoundValues(), d.UpperBoundValues(), d.ValueCounts(), d.NullValueCounts(), d.NaNValueCounts()
	return ft.filter.mayHold(func(f Filter) bool {
		if !p.mayHold(f, func(i int) span {
			v := partition[i]
			return span{lower: v, upper: v, noNulls: v != nil, onlyNulls: v == nil}
		}) {
			return false
		}
		t := ft.types[f.Field]
		s := span{lower: decodeValue(t, lower[f.Field]), upper: decodeValue(t, upper[f.Field])}
		// Spark counts a struct's float only in the rows that have the struct.
		if n, known := nulls[f.Field]; known && values[f.Field] == file.Rows() {
			s.noNulls, s.onlyNulls = n == 0, n > 0 && n == values[f.Field]
		}
		n, known := nans[f.Field]
		s.maybeNaN = isFloat(t) && (!known || n > 0)
		return s.mayHold(f.Op, f.Value)
	})
}
