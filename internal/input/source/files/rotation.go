package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"time"

	"serac/internal/input/text"
)

// A rotation is a name taken apart as log rotation would have made it: app.log.1,
// app.log-20260105.gz, app.log.gz or app-2026-01-05.log, all from app.log.
type rotation struct {
	live, tag, compression string
	// suffixed is false of the last form, which unrelated files have too.
	suffixed bool
}

var (
	suffixedName = regexp.MustCompile(`^(.*?[^/])[._-](\d[\d._:T-]*)$`)
	infixedName  = regexp.MustCompile(`^(.*?[^/])[._-](\d[\d._:T-]*)(\.[A-Za-z]\w*)$`)
)

func parseRotation(name string) (r rotation, ok bool) {
	if _, compressed := splitExtension(name); compressed {
		r.compression = path.Ext(name)
		name = name[:len(name)-len(r.compression)]
	}
	if m := suffixedName.FindStringSubmatch(name); m != nil {
		r.live, r.tag, r.suffixed = m[1], m[2], true
	} else if m := infixedName.FindStringSubmatch(name); m != nil {
		r.live, r.tag = m[1]+m[3], m[2]
	} else {
		r.live, r.suffixed = name, true
		return r, r.compression != ""
	}
	return r, true
}

// familyOf is the name under which a file was written, if it was rotated.
func familyOf(name string) string {
	r, _ := parseRotation(name)
	return r.live
}

// compareAge puts the older of a family first. Small numbers count back from the
// present and dates forward, and the live file, with no tag, is last.
func compareAge(a, b rotation) int {
	switch {
	case a.tag == "" || b.tag == "":
		return cmp.Compare(len(b.tag), len(a.tag))
	case len(a.tag) <= 3 && len(b.tag) <= 3:
		return compareNames(b.tag, a.tag)
	}
	return compareNames(a.tag, b.tag)
}

// A family is what is known of the files that had one live name.
type family struct {
	// floor is the latest write that the job has seen.
	floor int64
	// anchors are those of its files outside the path that the job has read.
	anchors []entry
}

func (sc *scan) families() map[string]*family {
	families := map[string]*family{}
	for i, mark := range sc.before {
		name := familyOf(mark.Name)
		if e := sc.claims[i]; e.outside && e.held == nil {
			name = familyOf(e.name)
		} else if e, listed := sc.entries[mark.Name]; listed && !e.outside {
			name = mark.Name // such as app-1.log, which has rotated files of its own
		}
		f := cmp.Or(families[name], &family{})
		families[name], f.floor = f, max(f.floor, mark.Modified)
		if e, ok := sc.claims[i]; ok && e.outside {
			f.anchors = append(f.anchors, e)
		}
	}
	return families
}

// skippedOver tells whether a file outside the path was written and rotated
// between two looks. The others there are older than the job, or unrelated.
func (sc *scan) skippedOver(e entry, f *family) bool {
	r, _ := parseRotation(e.name)
	switch {
	case f == nil:
		return sc.opened && r.suffixed && e.modified > sc.oldLogs[r.live]
	case f.anchors == nil:
		return r.suffixed && e.modified > f.floor
	}
	return slices.ContainsFunc(f.anchors, func(anchor entry) bool {
		known, _ := parseRotation(anchor.name)
		if r.suffixed != known.suffixed || e.modified < anchor.modified && anchor.held == nil && known.compression == "" {
			return false
		}
		// Some loggers count up, so where names are numbers, only times can tell.
		if !r.suffixed && len(r.tag) <= 3 {
			return e.modified > anchor.modified
		}
		return anchor.held == nil && compareAge(known, r) < 0 || anchor.held != nil && e.modified > f.floor
	})
}

// inOrder sorts new files by name, but a log's rotated files before it, oldest first.
func (sc *scan) inOrder(entries []entry, families func() map[string]*family) {
	keys := make(map[string]rotation, len(entries))
	for _, e := range entries {
		r, ok := parseRotation(e.name)
		_, listed := sc.entries[r.live]
		if !ok || !e.outside && (!r.suffixed || !listed && (path.Ext(r.live) == "" || families()[r.live] == nil)) {
			r = rotation{live: e.name}
		}
		keys[e.name] = r
	}
	slices.SortFunc(entries, func(a, b entry) int {
		x, y := keys[a.name], keys[b.name]
		if x.live == y.live && x.tag != "" && y.tag != "" && !x.suffixed {
			return cmp.Or(cmp.Compare(a.modified, b.modified), compareNames(a.name, b.name))
		}
		return cmp.Or(compareNames(x.live, y.live), compareAge(x, y), compareNames(a.name, b.name))
	})
}

// copyTime is how long a file with a name like app-1.log may be a copy that waits for its original to be truncated.
const copyTime = 10 * time.Second

// isCopy tells whether a new file is only a copy, perhaps unfinished, of one that
// is still there. It is left alone until that one goes, and then takes its place.
func (sc *scan) isCopy(ctx context.Context, e entry) (bool, error) {
	r, ok := parseRotation(e.name)
	if !ok {
		return false, nil
	}
	names := []string{e.name[:len(e.name)-len(r.compression)]}
	if r.suffixed || e.outside || sc.monitor > 0 && e.age() < copyTime {
		names = append(names, r.live)
	}
	for _, name := range slices.Compact(names) {
		if original, listed := sc.entries[name]; listed && name != e.name {
			limit := int64(1<<63 - 1)
			if sc.copies[e.name] == e.stamp {
				limit = headSize // all of it has been compared before
			}
			if same, err := sc.startsWith(ctx, original, e, limit); same || err != nil {
				sc.nowCopies[e.name] = e.stamp
				return same, err
			}
		}
	}
	return false, nil
}

// startsWith compares two texts, up to a limit. One that is cut off ends there.
func (t *tracker) startsWith(ctx context.Context, whole, part entry, limit int64) (bool, error) {
	var texts [2]io.Reader
	for i, e := range []entry{whole, part} {
		f, err := t.open(ctx, e)
		if err != nil {
			return false, err
		}
		defer f.close()
		texts[i], _, err = text.Decompress(f.from(0))
		if errors.Is(err, text.ErrCompression) {
			return i == 1, nil
		} else if err != nil {
			return false, err
		}
	}
	a, b := make([]byte, text.PeekSize), make([]byte, text.PeekSize)
	for rest := io.LimitReader(contextReader{texts[1], ctx}, limit); ; {
		n, partErr := io.ReadFull(rest, b)
		m, wholeErr := io.ReadFull(texts[0], a[:n])
		for _, err := range []error{partErr, wholeErr} {
			if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF && !errors.Is(err, text.ErrCompression) {
				return false, err
			}
		}
		if same := bytes.Equal(a[:m], b[:n]); !same || n < len(b) {
			return same, nil
		}
	}
}
