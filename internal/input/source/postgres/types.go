package postgres

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"serac/internal/input/replication"
)

// plainTypes are those that Iceberg has. Any other is stored as the text that the server gives for it.
var plainTypes = map[uint32]replication.Type{
	pgtype.BoolOID: replication.Boolean, pgtype.Int2OID: replication.Int, pgtype.Int4OID: replication.Int,
	pgtype.Int8OID: replication.BigInt, pgtype.OIDOID: replication.BigInt, pgtype.Float4OID: replication.Float,
	pgtype.Float8OID: replication.Double, pgtype.ByteaOID: replication.Binary, pgtype.UUIDOID: replication.UUID,
	pgtype.DateOID: replication.Date, pgtype.TimeOID: replication.Time, pgtype.TimestampOID: replication.WallClock,
	pgtype.TimestamptzOID: replication.Instant,
}

// typeCatalog has what some types are made of.
type typeCatalog map[uint32]typeRow

type typeRow struct {
	OID, Base, Element   uint32
	Modifier, Dimensions int
	Labels               []string
	// Members are a composite's, with 0 for one that was dropped, or a range's one.
	Members []uint32
}

const members = `ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 ORDER BY attnum) ||
	ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))`

const describeTypes = `WITH RECURSIVE used(oid) AS (
	SELECT unnest($1::oid[]) UNION SELECT unnest(ARRAY[typbasetype, typelem] || ` + members + `) FROM pg_type t JOIN used USING (oid)
)
SELECT t.oid, typbasetype, CASE WHEN typtype = 'b' AND typoutput = 'array_out'::regproc AND typdelim = ',' THEN typelem ELSE 0 END,
	typtypmod, typndims, ARRAY(SELECT enumlabel::text FROM pg_enum e WHERE enumtypid = t.oid ORDER BY e.oid), ` + members + `
FROM pg_type t JOIN used USING (oid)`

func readTypes(ctx context.Context, conn *pgx.Conn, oids []uint32) (typeCatalog, error) {
	rows, _ := conn.Query(ctx, describeTypes, oids) // CollectRows has the error
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[typeRow])
	types := typeCatalog{}
	for _, t := range found {
		types[t.OID] = t
	}
	return types, err
}

// mapped gives a column's type in a mirror, and the labels of an enum in it, oldest first.
func (types typeCatalog) mapped(oid uint32, modifier, dimensions int) (replication.Type, []string) {
	const header = 4 // that a modifier counts
	switch t := types[oid]; {
	case t.Base != 0:
		return types.mapped(t.Base, t.Modifier, t.Dimensions)
	case t.Element != 0:
		element, labels := types.mapped(t.Element, modifier, 0)
		if strings.HasSuffix(string(element), "[]") { // of a domain, whose arrays are quoted
			element = replication.String
		}
		return element + replication.Type(strings.Repeat("[]", max(dimensions, 1))), labels
	case oid == pgtype.NumericOID && modifier >= header:
		// The scale has eleven bits, with a sign.
		return replication.Decimal((modifier-header)>>16, ((modifier-header)&0x7ff^0x400)-0x400), nil
	case plainTypes[oid] != "":
		return plainTypes[oid], nil
	default:
		return replication.String, t.Labels
	}
}

// parts spells the members of a composite or range type, at any depth.
func (types typeCatalog) parts(oid uint32, nested bool) (text string) {
	t := types[oid]
	if inner := cmp.Or(t.Base, t.Element); inner != 0 {
		return types.parts(inner, nested)
	}
	if nested {
		text = fmt.Sprintf("%d%q", oid, t.Labels)
	}
	for _, member := range t.Members {
		text += "(" + types.parts(member, true) + ")"
	}
	return text
}
