package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// hadoopCatalog is Spark's catalog of plain folders. A table is a folder whose
// metadata/ holds v1.metadata.json, v2… and a commit creates the next of them.
//
// iceberg-go's takes a lock that it breaks after a minute, and can then report a
// lost commit as a success. This one takes no lock: the store refuses a second
// file of one name.
type hadoopCatalog struct {
	root      string
	files     storage
	exclusive atomic.Bool // the store was seen to refuse a second file
}

var hadoopVersionName = regexp.MustCompile(`^v(\d+)(\.gz)?\.metadata\.json(\.gz)?$`)

const (
	hadoopHint    = "version-hint.text"
	hadoopDropped = "dropped-"
	// hadoopRootNamespace shows the tables that have no namespace.
	hadoopRootNamespace = "default"
)

func openHadoop(_ string, properties map[string]string, files storage) (backend, error) {
	if properties["warehouse"] == "" {
		return nil, errors.New("set 'warehouse' to the folder that holds the namespaces")
	}
	root, err := files.absolute(properties["warehouse"])
	return &hadoopCatalog{root: root, files: files}, err
}

// holdsHadoopTables looks breadth first, and gives up on a folder as large as a home directory.
func holdsHadoopTables(dir string) bool {
	queue := []string{dir}
	for visited := 0; visited < min(len(queue), 5000); visited++ {
		folder := queue[visited]
		files, _, _ := localDisk{}.children(filepath.Join(folder, "metadata")) // what cannot be read holds no table for us
		if slices.ContainsFunc(files, hadoopVersionName.MatchString) {
			return true
		}
		_, folders, _ := localDisk{}.children(folder)
		for _, name := range folders {
			if !strings.HasPrefix(name, ".") && !strings.Contains(name, "=") {
				queue = append(queue, filepath.Join(folder, name))
			}
		}
	}
	return false
}

func hadoopVersion(name string) int {
	match := hadoopVersionName.FindStringSubmatch(name)
	if match == nil {
		return -1
	}
	n, _ := strconv.Atoi(match[1])
	return n
}

// versions lists a table's metadata files, oldest first. The hint file is never
// read, since it is written after the commit and can be stale.
func (c *hadoopCatalog) versions(ctx context.Context, folder string) ([]string, error) {
	names, _, err := c.files.children(ctx, joinPath(folder, "metadata"))
	names = slices.DeleteFunc(names, func(name string) bool { return hadoopVersion(name) < 0 })
	slices.SortFunc(names, func(a, b string) int { return hadoopVersion(a) - hadoopVersion(b) })
	for i, name := range names {
		names[i] = joinPath(folder, "metadata", name)
	}
	return names, err
}

func (c *hadoopCatalog) folder(parts ...string) (string, error) {
	for _, part := range parts {
		if part == "." || part == ".." || strings.ContainsAny(part, `/\`) {
			return "", fmt.Errorf("%q cannot be a name in a Hadoop catalog, where names are folders", part)
		}
	}
	return joinPath(c.root, parts...), nil
}

// find returns a table's folder and versions, or where it would be and none.
func (c *hadoopCatalog) find(ctx context.Context, id Ident) (folder string, versions []string, err error) {
	if folder, err = c.folder(append(slices.Clone(id.Namespace), id.Name)...); err != nil {
		return "", nil, err
	}
	if versions, err = c.versions(ctx, folder); err != nil || len(versions) > 0 || dotted(id.Namespace) != hadoopRootNamespace {
		return folder, versions, err
	}
	if versions, err = c.versions(ctx, joinPath(c.root, id.Name)); len(versions) > 0 {
		folder = joinPath(c.root, id.Name)
	}
	return folder, versions, err
}

func (c *hadoopCatalog) load(ctx context.Context, id Ident) (version, error) {
	return c.files.loadPointed(ctx, func() (string, error) {
		_, versions, err := c.find(ctx, id)
		if err != nil {
			return "", err
		}
		if len(versions) == 0 {
			return "", ErrNoTable
		}
		return versions[len(versions)-1], nil
	})
}

func (c *hadoopCatalog) stage(ctx context.Context, id Ident, b blueprint) (version, error) {
	folder, _, err := c.find(ctx, id)
	if err != nil {
		return version{}, err
	}
	if b.location != "" && !c.sameFolder(b.location, folder) {
		return version{}, fmt.Errorf("a Hadoop catalog keeps it in %s; leave LOCATION out", folder)
	}
	b.location = folder
	return c.files.firstVersion(b)
}

func (c *hadoopCatalog) sameFolder(a, b string) bool {
	localA, okA := c.files.local(a)
	localB, okB := c.files.local(b)
	if okA && okB {
		infoA, errA := os.Stat(localA)
		infoB, errB := os.Stat(localB)
		if errA == nil && errB == nil {
			return os.SameFile(infoA, infoB)
		}
	}
	return c.files.host(a) == c.files.host(b) && c.files.paths.key(a) == c.files.paths.key(b)
}

func (c *hadoopCatalog) commit(ctx context.Context, id Ident, p proposal) (version, error) {
	folder, versions, err := c.find(ctx, id)
	if err != nil {
		return version{}, err
	}
	number, lost := 1, ErrTableExists
	if p.base.location != "" {
		number, lost = hadoopVersion(baseName(p.base.location))+1, ErrConflict
	}
	if err := c.checkBase(ctx, versions, p.base, lost); err != nil {
		return version{}, err
	}
	if err := c.checkPlace(ctx, folder, p.next); err != nil {
		return version{}, err
	}
	// The base names the file, so that all who start from it race for one name.
	name := fmt.Sprintf("v%d.metadata.json", number)
	if p.base.meta.Properties()[table.MetadataCompressionKey] == "gzip" {
		name = fmt.Sprintf("v%d.gz.metadata.json", number)
	}
	location := joinPath(folder, "metadata", name)
	data, err := encodeMetadata(location, p.next)
	if err == nil {
		err = c.files.writeNew(ctx, location, data)
	}
	if errors.Is(err, fs.ErrExist) {
		return version{}, lost
	}
	if err != nil {
		return version{}, err
	}
	newest, err := c.confirm(ctx, id, p, location, lost)
	if err != nil {
		return version{}, err
	}
	c.writeHint(ctx, folder, newest)
	c.files.removeOldMetadata(ctx, p.base.meta, p.next)
	return version{meta: p.next, location: location}, nil
}

// confirm makes sure that a new file is part of the table's history, and returns the
// newest one. Its name was also free if others had gone far ahead and deleted old versions.
func (c *hadoopCatalog) confirm(ctx context.Context, id Ident, p proposal, location string, lost error) (string, error) {
	_, versions, err := c.find(ctx, id)
	if err != nil {
		return "", err
	}
	if n := len(versions); n > 0 && versions[n-1] == location && (p.base.location == "" || slices.Contains(versions, p.base.location)) {
		return location, nil
	}
	now, err := c.load(ctx, id)
	if err != nil {
		return "", fmt.Errorf("look for the commit: %v", err) // not ErrNoTable, which says that nothing landed
	}
	if now.meta.TableUUID() != p.next.TableUUID() {
		return "", lost
	}
	for earlier := range now.meta.PreviousFiles() {
		if baseName(earlier.MetadataFile) == baseName(location) {
			return now.location, nil
		}
	}
	for _, ours := range p.next.Snapshots() {
		if p.base.meta.SnapshotByID(ours.SnapshotID) != nil {
			continue
		}
		if now.meta.SnapshotByID(ours.SnapshotID) != nil {
			return now.location, nil
		}
		// A table gives each sequence number once.
		if ours.SequenceNumber > 0 && slices.ContainsFunc(now.meta.Snapshots(), func(s table.Snapshot) bool { return s.SequenceNumber == ours.SequenceNumber }) {
			_ = c.files.remove(ctx, location) // no reader takes an old number
			return "", ErrConflict
		}
	}
	return "", errors.New("other writers moved on while this commit was under way")
}

// checkBase reads the newest file, since a table that is dropped and made again repeats its file names.
func (c *hadoopCatalog) checkBase(ctx context.Context, versions []string, base version, lost error) error {
	if len(versions) == 0 && base.location == "" {
		return nil
	}
	if len(versions) == 0 || versions[len(versions)-1] != base.location {
		return lost
	}
	stored, err := c.files.readMetadata(ctx, base.location)
	if errors.Is(err, fs.ErrNotExist) || err == nil && stored.TableUUID() != base.meta.TableUUID() {
		return lost
	}
	return err
}

// checkPlace refuses the places where a commit could do harm or be lost.
func (c *hadoopCatalog) checkPlace(ctx context.Context, folder string, meta table.Metadata) error {
	if !c.sameFolder(meta.Location(), folder) {
		return refusal{fmt.Sprintf("it is in %s but says that its files are in %s; if it was copied, give --map-path OLD=NEW", folder, meta.Location())}
	}
	if _, moved := meta.Properties()[table.WriteMetadataPathKey]; moved {
		return refusal{fmt.Sprintf("a Hadoop catalog finds a table by its metadata folder, so '%s' cannot be set", table.WriteMetadataPathKey)}
	}
	if _, local := c.files.local(folder); local || c.exclusive.Load() {
		return nil
	}
	probe := joinPath(folder, "metadata", ".probe-"+uuid.NewString())
	defer func() { _ = c.files.remove(ctx, probe) }() // no reader looks at it
	if err := c.files.writeNew(ctx, probe, []byte("1")); err != nil {
		return err
	}
	switch err := c.files.writeNew(ctx, probe, []byte("2")); {
	case err == nil:
		return refusal{"its store ignores If-None-Match, so two writers could both commit; use a sql or rest catalog there"}
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	c.exclusive.Store(true)
	return nil
}

// writeHint is for Spark, which starts at the hint and counts up. The commit has
// landed, and Spark lists the folder if the hint is missing or empty.
func (c *hadoopCatalog) writeHint(ctx context.Context, folder, newest string) {
	if _, local := c.files.local(folder); local { // Hadoop would check the new hint against the old checksum
		_ = c.files.remove(ctx, joinPath(folder, "metadata", "."+hadoopHint+".crc"))
	}
	_ = c.files.write(ctx, joinPath(folder, "metadata", hadoopHint), []byte(strconv.Itoa(hadoopVersion(baseName(newest)))))
}

func (c *hadoopCatalog) register(context.Context, Ident, string) error {
	return errors.New("a Hadoop catalog holds only the tables in its own folders; register it in another catalog")
}

// drop keeps the newest metadata under a name that no engine takes for a table.
func (c *hadoopCatalog) drop(ctx context.Context, id Ident) error {
	folder, versions, err := c.find(ctx, id)
	if err != nil {
		return err
	}
	if len(versions) == 0 {
		return ErrNoTable
	}
	data, err := c.files.read(ctx, versions[len(versions)-1])
	if err == nil {
		err = c.files.write(ctx, joinPath(folder, "metadata", hadoopDropped+uuid.NewString()+".json"), data)
	}
	// The newest goes last, so that a drop which is cut short rolls nothing back.
	for _, path := range append([]string{joinPath(folder, "metadata", hadoopHint)}, versions...) {
		if err == nil {
			err = errors.Join(c.files.remove(ctx, joinPath(folder, "metadata", "."+baseName(path)+".crc")), c.files.remove(ctx, path))
		}
	}
	return err
}

func (c *hadoopCatalog) rename(context.Context, Ident, Ident) error {
	return errors.New("a Hadoop catalog cannot rename a table, whose name is its folder; copy it with CREATE TABLE … AS SELECT")
}

func (c *hadoopCatalog) close() error { return nil }
