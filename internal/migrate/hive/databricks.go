package hive

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"serac/internal/table/lake"
)

// Databricks writes a job's files straight into their folders, with the job's id in their names.
// It puts _started_ID beside them first, and _committed_ID, which lists the files that the
// job added and removed there, last. Both are cleared away once they no longer hide anything.

var jobOfFile = regexp.MustCompile(`-tid-([a-z0-9]+)-`)

// commitLog is what those markers say. Its keys are paths below the root.
type commitLog struct {
	started, committed map[string]bool // by folder and job id
	added, removed     map[string]bool
}

func readCommitLog(ctx context.Context, catalog *lake.Catalog, files []lake.FolderFile) (commitLog, error) {
	log := commitLog{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, file := range files {
		dir, name := path.Split(file.Name)
		if job, ok := strings.CutPrefix(name, "_started_"); ok {
			log.started[dir+job] = true
		}
		job, ok := strings.CutPrefix(name, "_committed_")
		if !ok || file.Size == 0 { // an empty one is still being written
			continue
		}
		group.Go(func() error {
			text, err := catalog.FirstBytes(ctx, file, file.Size)
			if err != nil {
				return fmt.Errorf("read %s: %w", file.Path, err)
			}
			var changes struct{ Added, Removed []string }
			if err := json.Unmarshal(text, &changes); err != nil {
				return fmt.Errorf("%s should list the files that a Databricks job committed, but is damaged (%w); "+
					"if it is being written, try again afterwards, and otherwise restore or remove it", file.Path, err)
			}
			mu.Lock()
			defer mu.Unlock()
			log.committed[dir+job] = true
			for _, name := range changes.Added {
				log.added[dir+name] = true
			}
			for _, name := range changes.Removed {
				log.removed[dir+name] = true
			}
			return nil
		})
	}
	return log, group.Wait()
}

// hides reports whether Databricks' own readers pass over a file.
func (log commitLog) hides(file lake.FolderFile) (Skip, bool) {
	if log.removed[file.Name] {
		return Skip{file.Name, "overwritten Databricks file"}, true
	}
	dir, name := path.Split(file.Name)
	job := jobOfFile.FindStringSubmatch(name)
	pending := job != nil && (log.started[dir+job[1]] || log.committed[dir+job[1]]) && !log.added[file.Name]
	return Skip{file.Name, "uncommitted Databricks file"}, pending
}
