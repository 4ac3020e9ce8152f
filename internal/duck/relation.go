package duck

// #include "capi.h"
// extern void seracScanBind(void *);
// extern void seracScanInit(void *);
// extern void seracScanNext(void *, void *);
// extern void seracScanEnd(void *);
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/cdata"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/duckdb/duckdb-go/v2/mapping"
)

// Relation lets SQL read Arrow batches in place, in order, any number of times.
// It is a table function of our own because DuckDB's duckdb_arrow_scan ignores
// projections and filters and so returns wrong rows.
type Relation struct {
	db      *DB
	id      int64
	schema  *arrow.Schema
	batches []arrow.RecordBatch
}

// callbacks holds what C code refers to by number: relations, scans, functions.
var (
	callbacks  sync.Map
	callbackID atomic.Int64
)

func remember(value any) int64 {
	id := callbackID.Add(1)
	callbacks.Store(id, value)
	return id
}

// box puts an id in C memory, for DuckDB to carry and hand back.
func box(id int64) unsafe.Pointer {
	pointer := C.malloc(8)
	*(*int64)(pointer) = id
	return pointer
}

func unbox(pointer unsafe.Pointer) any {
	value, _ := callbacks.Load(*(*int64)(pointer))
	return value
}

// Register makes batches readable through the result's SQL. The caller keeps
// them unchanged while a statement reads them.
func (db *DB) Register(schema *arrow.Schema, batches ...arrow.RecordBatch) *Relation {
	r := &Relation{db: db, schema: schema, batches: batches}
	r.id = remember(r)
	return r
}

// Wrap makes an array with no NULLs of values, without copying them.
func Wrap[T arrow.FixedWidthType](t arrow.DataType, values []T) arrow.Array {
	data := array.NewData(t, len(values), []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}, nil, 0, 0)
	defer data.Release()
	return array.MakeFromData(data)
}

// SQL is the relation as an item of a FROM clause.
func (r *Relation) SQL() string { return fmt.Sprintf("serac_arrow(%d)", r.id) }

// Set replaces the batches, between statements.
func (r *Relation) Set(batches ...arrow.RecordBatch) { r.batches = batches }

// Close forgets the relation. It does not release the batches.
func (r *Relation) Close() { callbacks.Delete(r.id) }

func (db *DB) registerArrowScan() error {
	function := mapping.CreateTableFunction()
	defer mapping.DestroyTableFunction(&function)
	bigint := mapping.CreateLogicalType(mapping.TypeBigInt)
	defer mapping.DestroyLogicalType(&bigint)
	mapping.TableFunctionSetName(function, "serac_arrow")
	mapping.TableFunctionAddParameter(function, bigint)
	mapping.TableFunctionSupportsProjectionPushdown(function, true)
	mapping.TableFunctionSetBind(function, unsafe.Pointer(C.seracScanBind))
	mapping.TableFunctionSetInit(function, unsafe.Pointer(C.seracScanInit))
	mapping.TableFunctionSetFunction(function, unsafe.Pointer(C.seracScanNext))
	if mapping.RegisterTableFunction(db.admin.handle, function) == mapping.StateError {
		return errors.New("cannot register the Arrow scan with DuckDB")
	}
	return nil
}

const errNoRelation = "serac_arrow is internal to Serac"

//export seracScanBind
func seracScanBind(pointer unsafe.Pointer) {
	info := mapping.BindInfo{Ptr: pointer}
	parameter := mapping.BindGetParameter(info, 0)
	defer mapping.DestroyValue(&parameter)
	value, _ := callbacks.Load(mapping.GetInt64(parameter))
	r, ok := value.(*Relation)
	if !ok {
		mapping.BindSetError(info, errNoRelation)
		return
	}
	for _, field := range r.schema.Fields() {
		t, err := TypeOf(field.Type)
		if err != nil {
			mapping.BindSetError(info, field.Name+": "+err.Error())
			return
		}
		logical := t.logical()
		mapping.BindAddResultColumn(info, field.Name, logical)
		mapping.DestroyLogicalType(&logical)
	}
	var rows int64
	for _, batch := range r.batches {
		rows += batch.NumRows()
	}
	mapping.BindSetCardinality(info, mapping.IdxT(rows), false)
	mapping.BindSetBindData(info, box(r.id), unsafe.Pointer(C.free))
}

// scan is one pass over a relation.
type scan struct {
	connection unsafe.Pointer
	batches    []arrow.RecordBatch
	row        int64 // the next one in batches[0]
	columns    []int // in the relation, for each column that the query reads
	outputs    []int // in DuckDB's chunk, for each of those
	schema     *arrow.Schema
	converted  unsafe.Pointer
}

//export seracScanInit
func seracScanInit(pointer unsafe.Pointer) {
	info := mapping.InitInfo{Ptr: pointer}
	r, ok := unbox(mapping.InitGetBindData(info)).(*Relation)
	if !ok {
		mapping.InitSetError(info, errNoRelation)
		return
	}
	s := &scan{connection: r.db.admin.handle.Ptr, batches: slices.Clone(r.batches)}
	var fields []arrow.Field
	for i := range mapping.InitGetColumnCount(info) {
		// count(*) asks for a column that does not exist.
		if column := mapping.InitGetColumnIndex(info, i); column < mapping.IdxT(r.schema.NumFields()) {
			s.columns, s.outputs = append(s.columns, int(column)), append(s.outputs, int(i))
			fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: r.schema.Field(int(column)).Type, Nullable: true})
		}
	}
	s.schema = arrow.NewSchema(fields, nil)
	mapping.InitSetInitData(info, box(remember(s)), unsafe.Pointer(C.seracScanEnd))
	if len(fields) == 0 {
		return
	}
	schema := (*cdata.CArrowSchema)(C.calloc(1, C.size_t(unsafe.Sizeof(cdata.CArrowSchema{}))))
	defer C.free(unsafe.Pointer(schema))
	cdata.ExportArrowSchema(s.schema, schema)
	defer cdata.ReleaseCArrowSchema(schema)
	var converted unsafe.Pointer
	if err := takeError(C.duckdb_schema_from_arrow(s.connection, unsafe.Pointer(schema), &converted)); err != nil {
		mapping.InitSetError(info, err.Error())
	}
	s.converted = converted
}

//export seracScanNext
func seracScanNext(pointer, output unsafe.Pointer) {
	info := mapping.FunctionInfo{Ptr: pointer}
	if err := unbox(mapping.FunctionGetInitData(info)).(*scan).fill(mapping.DataChunk{Ptr: output}); err != nil {
		mapping.FunctionSetError(info, err.Error())
	}
}

//export seracScanEnd
func seracScanEnd(pointer unsafe.Pointer) {
	if converted := unbox(pointer).(*scan).converted; converted != nil {
		C.duckdb_destroy_arrow_converted_schema(&converted)
	}
	callbacks.Delete(*(*int64)(pointer))
	C.free(pointer)
}

var chunkRows = int64(mapping.VectorSize())

// fill points the output at the next rows. They are not copied: the relation's
// owner keeps the buffers alive.
func (s *scan) fill(output mapping.DataChunk) error {
	for len(s.batches) > 0 && s.row == s.batches[0].NumRows() {
		s.batches, s.row = s.batches[1:], 0
	}
	if len(s.batches) == 0 {
		mapping.DataChunkSetSize(output, 0)
		return nil
	}
	from, to := s.row, min(s.row+chunkRows, s.batches[0].NumRows())
	s.row = to
	if len(s.columns) > 0 {
		chunk, err := s.convert(from, to)
		if err != nil {
			return err
		}
		defer destroyChunk(chunk)
		for i, out := range s.outputs {
			mapping.VectorReferenceVector(mapping.DataChunkGetVector(output, mapping.IdxT(out)), mapping.DataChunkGetVector(chunk, mapping.IdxT(i)))
		}
	}
	mapping.DataChunkSetSize(output, mapping.IdxT(to-from))
	return nil
}

func (s *scan) convert(from, to int64) (mapping.DataChunk, error) {
	columns := make([]arrow.Array, len(s.columns))
	for i, column := range s.columns {
		columns[i] = slice(s.batches[0].Column(column), from, to)
		defer columns[i].Release()
	}
	batch := array.NewRecordBatch(s.schema, columns, to-from)
	defer batch.Release()
	exported := (*cdata.CArrowArray)(C.calloc(1, C.size_t(unsafe.Sizeof(cdata.CArrowArray{}))))
	defer C.free(unsafe.Pointer(exported))
	cdata.ExportArrowRecordBatch(batch, exported, nil)
	defer cdata.ReleaseCArrowArray(exported)
	var chunk unsafe.Pointer
	err := takeError(C.serac_borrow(s.connection, unsafe.Pointer(exported), s.converted, &chunk))
	return mapping.DataChunk{Ptr: chunk}, err
}

// slice cuts an array, and leaves a struct with no offset of its own: cdata
// exports that offset and also applies it to the fields, which shifts their rows.
func slice(whole arrow.Array, from, to int64) arrow.Array {
	parent, ok := whole.(*array.Struct)
	if !ok {
		return array.NewSlice(whole, from, to)
	}
	rows := int(to - from)
	fields := make([]arrow.ArrayData, parent.NumField())
	for i := range fields {
		field := slice(parent.Field(i), from, to)
		defer field.Release()
		fields[i] = field.Data()
	}
	var validity *memory.Buffer
	nulls := 0
	if parent.NullN() > 0 {
		bits := make([]byte, (rows+7)/8)
		bitutil.CopyBitmap(parent.NullBitmapBytes(), parent.Offset()+int(from), rows, bits, 0)
		validity, nulls = memory.NewBufferBytes(bits), rows-bitutil.CountSetBits(bits, 0, rows)
	}
	data := array.NewData(parent.DataType(), rows, []*memory.Buffer{validity}, fields, nulls, 0)
	defer data.Release()
	return array.MakeFromData(data)
}
