package tableio

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"serac/internal/sql/duck"
	"serac/internal/table/lake"
)

// SQL asks a bitmap whether a row is deleted. A join with the deleted rows would cost more than reading the table.

// bitmaps has, for each number that some open relation holds, a bit for each row of each of its files.
var (
	bitmaps     sync.Map
	lastBitmaps atomic.Int64
)

// marked spells a condition on a RowID: that it is among some positions, which go by the relation's Tasks. It holds until Close.
func (r *Relation) marked(ctx context.Context, conn *duck.Conn, id string, positions func(task int) lake.Positions) (string, error) {
	files := make([][]uint64, len(r.Tasks))
	for i, task := range r.Tasks {
		set, rows := positions(i), task.File.Rows()
		if set.Count() == 0 {
			continue
		}
		files[i] = make([]uint64, (rows+63)/64)
		for position := range set.All() {
			if position < rows {
				files[i][position>>6] |= 1 << (position & 63)
			}
		}
	}
	number := lastBitmaps.Add(1)
	bitmaps.Store(number, files)
	r.bitmaps = append(r.bitmaps, number)
	return fmt.Sprintf("CAST(serac_marked(%d, %s) AS TINYINT) = 1", number, id), registerFunctions(ctx, conn)
}

// isMarked gives a number that fails the cast above, if its relation was closed.
func isMarked(args [][]int64, out []int64) {
	if len(out) == 0 {
		return
	}
	stored, open := bitmaps.Load(args[0][0])
	files, _ := stored.([][]uint64)
	for i, id := range args[1] {
		file, word := uint64(id)>>positionBits, uint64(id)&(1<<positionBits-1)>>6
		switch {
		case !open:
			out[i] = math.MaxInt64
		case file < uint64(len(files)) && word < uint64(len(files[file])):
			out[i] = int64(files[file][word] >> (id & 63) & 1)
		default:
			out[i] = 0
		}
	}
}
