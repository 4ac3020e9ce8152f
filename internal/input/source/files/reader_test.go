package files

import (
	"testing"

	"serac/internal/input/connector"
)

func TestFilesAreNotCaughtUpOnceALookFindsMore(t *testing.T) {
	r := &fileReader{Pipeline: &connector.Pipeline{}}
	for i, look := range []struct {
		size     int64
		caughtUp bool
	}{{5, false}, {5, true}, {6, false}} { // a line that waits for its end is found by every look
		r.SetDrained(true)
		r.measure(&scan{pending: []pendingFile{{entry: entry{name: "a", stamp: stamp{size: look.size}}}}})
		if r.Partitions()[0].CaughtUp != look.caughtUp {
			t.Errorf("after look %d, the state is %+v", i, r.Partitions())
		}
	}
}
