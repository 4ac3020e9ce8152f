package main

import (
	"archive/tar"
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

// madeIn is the folder whose paths the released warehouses have in their metadata.
const madeIn = "/tmp/serac-released/"

// A site is a folder with job.sql and its warehouse.
type site struct {
	*testing.T
	binary, dir string
	env, flags  []string
	tables      []string
	broker      *kfake.Cluster
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.binary, append(args, s.flags...)...)
	cmd.Dir, cmd.Env = s.dir, slices.Concat(os.Environ(), s.env, []string{"TMPDIR=" + s.TempDir(), "SERAC_WAREHOUSE="})
	return cmd
}

func (s *site) run(args ...string) string {
	s.Helper()
	return output(s.T, s.command(args...))
}

func (s *site) refuses(why string, args ...string) {
	s.Helper()
	out, err := s.command(args...).CombinedOutput()
	require.Error(s, err, string(out))
	require.Contains(s, string(out), why)
}

func (s *site) write(name, text string) {
	path := filepath.Join(s.dir, name)
	require.NoError(s, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(s, os.WriteFile(path, []byte(text), 0o666))
}

func (s *site) addFile(from, to int) { s.write(fmt.Sprintf("in/%d.jsonl", from), eventLines(from, to)) }

func (s *site) rows() []string {
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(s.run("sql", "--format", "csv", everyRow(s.tables))), "\n")[1:]))
}

func (s *site) expect(r reading) {
	s.Helper()
	require.Equal(s, r.want(s.tables), s.rows())
}

type jobStatus struct {
	Epoch, Read, Unfolded int
	Flink                 struct{ State string }
}

func (s *site) status() (status jobStatus) {
	require.NoError(s, json.Unmarshal([]byte(s.run("status", "job.sql", "--format", "json")), &status))
	return status
}

// startBroker serves the topic t, of two partitions, from the site's folder.
func (s *site) startBroker() {
	var err error
	// Flink's client fails on how kfake describes topics in later versions.
	s.broker, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.DataDir(filepath.Join(s.dir, "broker")), kfake.MaxVersions(kversion.V3_6_0()))
	require.NoError(s, err)
	s.Cleanup(s.broker.Close)
	s.env = append(s.env, "BROKER="+s.broker.ListenAddrs()[0])
}

func (s *site) createTopic() {
	require.NoError(s, s.broker.CreateTopic("t", 2, map[string]string{"retention.ms": "-1"}))
}

func (s *site) produce(from, to int) {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.broker.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(s, err)
	defer client.Close()
	var records []*kgo.Record
	for _, e := range events[from:to] {
		records = append(records, &kgo.Record{Topic: "t", Partition: int32(e.id % 2), Value: []byte(e.String())})
	}
	require.NoError(s, client.ProduceSync(s.Context(), records...).FirstErr())
}

// post runs the job while it is sent some events, 40 under each key, and counts the requests that it knew.
func (s *site) post(from, to int) (duplicates int) {
	cmd := s.command("run", "job.sql")
	stderr, err := cmd.StderrPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())
	s.Cleanup(func() { _ = cmd.Process.Kill() })
	log, url := bufio.NewScanner(stderr), ""
	for url == "" {
		last := log.Text()
		require.True(s, log.Scan(), last)
		url = regexp.MustCompile(`http://127[\d.:]+`).FindString(log.Text())
	}
	for ; from < to; from += 40 {
		request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(eventLines(from, from+40)))
		require.NoError(s, err)
		request.Header.Set("Idempotency-Key", fmt.Sprint("from-", from))
		response, err := http.DefaultClient.Do(request)
		require.NoError(s, err)
		answer, _ := io.ReadAll(response.Body)
		require.NoError(s, response.Body.Close())
		require.Equal(s, http.StatusOK, response.StatusCode, string(answer))
		duplicates += strings.Count(string(answer), `"duplicate":true`)
	}
	require.NoError(s, cmd.Process.Signal(syscall.SIGTERM))
	rest, _ := io.ReadAll(stderr)
	require.NoError(s, cmd.Wait(), string(rest))
	return duplicates
}

// finishFiles gives the job the rest of the stream. The files that it has read are taken away, so only its stored state has their rows.
func (s *site) finishFiles(folded int) {
	s.Helper()
	require.NoError(s, os.RemoveAll(filepath.Join(s.dir, "in")))
	s.addFile(storedEvents, allEvents)
	s.run("run", "job.sql")
	s.expect(reading{read: allEvents, folded: folded, provisional: true})
}

func (s *site) fold(r reading) {
	s.Helper()
	s.run("fold", "job.sql", "--yes")
	r.folded = r.read
	s.expect(r)
}

// rewindFiles goes back to the first epoch that had rows, and reads on from there to the end.
func (s *site) rewindFiles(read int) {
	s.Helper()
	s.run("rewind", "job.sql", "--to", "2", "--yes")
	s.expect(reading{read: read})
	s.addFile(storedEvents, allEvents)
	s.run("run", "job.sql")
	s.expect(reading{read: allEvents, provisional: true})
}

// releasedStories are named ARCHIVE/STORY. Each has a copy of that archive to itself.
var releasedStories = map[string]func(*site){
	"open/finish": func(s *site) {
		s.expect(reading{read: storedEvents})
		s.finishFiles(0)
		s.fold(reading{read: allEvents, provisional: true})
	},
	"open/fold": func(s *site) {
		s.fold(reading{read: storedEvents})
		s.finishFiles(storedEvents)
	},
	"open/rewind": func(s *site) { s.rewindFiles(firstRun) },
	"provisional/finish": func(s *site) {
		s.expect(reading{read: storedEvents, folded: firstRun, provisional: true})
		s.finishFiles(firstRun)
	},
	"provisional/fold": func(s *site) {
		s.fold(reading{read: storedEvents, provisional: true})
		s.finishFiles(storedEvents)
	},
	"unpublished/publish": func(s *site) {
		published := reading{read: storedEvents, provisional: true}
		require.NotEqual(s, published.want(s.tables), s.rows())
		s.run("run", "job.sql")
		s.expect(published)
		s.finishFiles(0)
	},
	"unpublished/fold": func(s *site) { s.fold(reading{read: storedEvents, provisional: true}) },
	"points/rewind": func(s *site) {
		require.Greater(s, s.status().Epoch, 102, "epoch 2 is kept only as a restore point")
		s.rewindFiles(firstRun)
	},
	"points/finish": func(s *site) { s.finishFiles(0) },
	"kafka/finish": func(s *site) {
		s.startBroker()
		for partition := range int32(2) {
			require.NoError(s, s.broker.DeleteRecords("t", partition, storedEvents/2))
		}
		s.produce(storedEvents, allEvents)
		s.run("run", "job.sql")
		s.expect(reading{read: allEvents, partitions: 2, provisional: true})
		s.fold(reading{read: allEvents, partitions: 2, provisional: true})
	},
	"kafka/rewind": func(s *site) {
		s.startBroker()
		s.run("rewind", "job.sql", "--to", "2", "--yes")
		s.expect(reading{read: firstRun, partitions: 2})
		s.run("run", "job.sql")
		s.expect(reading{read: storedEvents, partitions: 2, provisional: true})
	},
	"kafka/another topic": func(s *site) {
		s.startBroker()
		require.NoError(s, s.broker.DeleteTopic("t"))
		s.createTopic()
		s.produce(0, allEvents)
		s.refuses("deleted and created again", "run", "job.sql")
	},
	"http/finish": func(s *site) {
		require.Equal(s, storedEvents/40, s.post(0, allEvents))
		s.expect(reading{read: allEvents})
		s.fold(reading{read: allEvents})
	},
	"replay/finish": func(s *site) {
		s.post(storedEvents, allEvents)
		s.expect(reading{read: allEvents})
	},
	"flink/return": func(s *site) {
		s.startBroker()
		require.Equal(s, "STOPPED", s.status().Flink.State)
		s.refuses("was handed over to Flink", "run", "job.sql")
		s.produce(storedEvents, allEvents)
		s.run("run", "job.sql", "--engine", "local")
		s.expect(reading{read: allEvents, partitions: 2, provisional: true})
	},
	"flink/fold": func(s *site) {
		s.startBroker()
		s.run("fold", "job.sql", "--yes")
		s.produce(storedEvents, allEvents)
		s.run("run", "job.sql", "--engine", "local")
		s.expect(reading{read: allEvents, folded: storedEvents, partitions: 2, provisional: true})
	},
}

// TestReleased goes on from what each release has stored.
func TestReleased(t *testing.T) {
	t.Parallel()
	releases, err := filepath.Glob("testdata/released/*/open.tar.zst")
	require.NoError(t, err)
	require.NotEmpty(t, releases)
	for _, release := range releases {
		for name, story := range releasedStories {
			release, archive := filepath.Dir(release), filepath.Dir(name)
			t.Run(filepath.Base(release)+"/"+name, func(t *testing.T) {
				t.Parallel()
				s := &site{T: t, binary: "serac", dir: t.TempDir(), tables: releasedJobs[archive].tables}
				s.flags = []string{"--map-path", madeIn + archive + "=" + s.dir}
				s.unpack(filepath.Join(release, archive+".tar.zst"))
				story(s)
			})
		}
	}
}

func (s *site) unpack(path string) {
	file, err := os.Open(path)
	require.NoError(s, err)
	defer func() { _ = file.Close() }()
	unpacked, err := zstd.NewReader(file)
	require.NoError(s, err)
	defer unpacked.Close()
	for archive := tar.NewReader(unpacked); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return
		}
		require.NoError(s, err)
		content, err := io.ReadAll(archive)
		require.NoError(s, err)
		if header.Typeflag == tar.TypeReg {
			s.write(header.Name, string(content))
		}
	}
}
