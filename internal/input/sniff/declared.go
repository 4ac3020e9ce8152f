package sniff

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/input/decode"
	"serac/internal/sql/syntax"
)

// These give the types of a job for those that a format of changes declares. What no type holds exactly is a STRING.

func typeNamed(name string) arrow.DataType {
	t, err := syntax.ParseType("type", name)
	if err != nil {
		return arrow.BinaryTypes.String
	}
	return t
}

func connectFields(t *decode.ConnectSchema) (fields []arrow.Field) {
	for _, member := range t.Fields {
		fields = append(fields, arrow.Field{Name: member.Field, Type: connectType(member), Nullable: true})
	}
	return fields
}

var connectTypes = map[string]string{
	"int8": "INT", "int16": "INT", "int32": "INT", "int64": "BIGINT", "float": "FLOAT", "float32": "FLOAT", "double": "DOUBLE",
	"float64": "DOUBLE", "boolean": "BOOLEAN", "bytes": "BINARY",
}

func connectType(t *decode.ConnectSchema) arrow.DataType {
	switch {
	case t == nil || t.Name == decode.VariableScaleDecimal:
		return arrow.BinaryTypes.String
	case t.TimeType() != "":
		return typeNamed(t.TimeType())
	case t.Name == decode.ConnectDecimal:
		precision, err := strconv.Atoi(t.Parameters["connect.decimal.precision"])
		if err != nil {
			precision = 38
		}
		return typeNamed(fmt.Sprintf("DECIMAL(%d,%s)", precision, t.Parameters["scale"]))
	case t.Name == "io.debezium.data.Uuid":
		return typeNamed("UUID")
	case t.Type == "array":
		return arrow.ListOfField(arrow.Field{Name: "element", Type: connectType(t.Items), Nullable: true})
	case t.Type == "map":
		return arrow.MapOf(arrow.BinaryTypes.String, connectType(t.Values))
	case t.Type == "struct" && len(t.Fields) > 0:
		return arrow.StructOf(connectFields(t)...)
	}
	return typeNamed(connectTypes[t.Type])
}

// mysqlTypes lacks TIME, which in MySQL may be negative or many days.
var mysqlTypes = map[string]string{
	"tinyint": "INT", "smallint": "INT", "mediumint": "INT", "int": "INT", "integer": "INT", "year": "INT", "bigint": "BIGINT",
	"float": "FLOAT", "double": "DOUBLE", "date": "DATE", "datetime": "TIMESTAMP_NTZ", "timestamp": "TIMESTAMP",
	"binary": "BINARY", "varbinary": "BINARY", "tinyblob": "BINARY", "blob": "BINARY", "mediumblob": "BINARY", "longblob": "BINARY",
}

// mysqlType reads one of Canal's, such as "int(10) unsigned".
func mysqlType(text string) arrow.DataType {
	text = strings.ToLower(text)
	spelled, _, _ := strings.Cut(strings.ReplaceAll(text, ", ", ","), " ")
	name, _, sized := strings.Cut(spelled, "(")
	switch unsigned := strings.Contains(text, "unsigned"); {
	case name == "decimal" && sized:
		return typeNamed(spelled)
	case unsigned && name == "bigint":
		return typeNamed("DECIMAL(20,0)")
	case unsigned && (name == "int" || name == "integer"):
		return typeNamed("BIGINT")
	}
	return typeNamed(mysqlTypes[name])
}
