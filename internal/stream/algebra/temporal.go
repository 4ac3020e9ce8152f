package algebra

import "serac/internal/sql/sqltree"

func isTemporal(Rel) bool { return false }

func (b *Builder) temporal(j *Join, fields []Field) (Rel, []Field) { return j, fields }

func IsAsOf(sqltree.Node) bool { return false }
