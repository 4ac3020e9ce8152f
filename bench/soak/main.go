// Command soak runs a live job for many epochs, and shows whether its memory, commit
// time, metadata and file count level off. Run it from the project's root:
//
//	go run ./bench/soak [-epochs 10000]
//
// Each HTTP request is answered once it is committed, so each is one epoch.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	rowsPerEpoch = 100
	// warmUp is the epochs before retention has set in.
	warmUp = 200
	// allowed is how much larger a figure may be in the last tenth than in the first.
	allowed = 1.5
)

const job = `SET 'execution.checkpointing.interval' = '1 ms';
CREATE TABLE clicks (ts TIMESTAMP, page STRING, cents BIGINT, WATERMARK FOR ts AS ts - INTERVAL '2' SECOND)
WITH ('connector' = 'http', 'listen' = '%s', 'timestamp.format' = 'epoch_s', 'history.table' = 'soak.clicks');
CREATE TABLE soak.sales AS SELECT window_start, window_end, page, count(*) AS clicks, sum(cents) AS total
FROM HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '5' SECOND) GROUP BY ALL`

var figures = []string{"Resident memory, MB", "Commit time, ms", "Metadata on disk, MB", "Data files on disk"}

func main() {
	log.SetFlags(0)
	epochs := flag.Int("epochs", 10_000, "how many epochs to measure")
	flag.Parse()
	dir, err := os.MkdirTemp("", "soak")
	if err == nil {
		err = errors.Join(soak(dir, max(*epochs, 100)), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal("soak: ", err)
	}
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func soak(dir string, epochs int) (err error) {
	input, err1 := freeAddress()
	metrics, err2 := freeAddress()
	binary, path, warehouse := filepath.Join(dir, "serac"), filepath.Join(dir, "soak.sql"), filepath.Join(dir, "warehouse")
	if err := errors.Join(err1, err2, exec.Command("go", "build", "-o", binary, "serac/cmd/serac").Run(),
		os.WriteFile(path, fmt.Appendf(nil, job, input), 0o666)); err != nil {
		return err
	}
	cmd := exec.Command(binary, "run", path, "--warehouse", warehouse, "--listen", metrics)
	cmd.Stderr = os.Stderr
	if cmd.Start() != nil {
		return errors.New("cannot start serac")
	}
	samples, err := drive(input, metrics, warehouse, epochs)
	err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())
	if err != nil {
		return err
	}
	count, err := exec.Command(binary, "sql", "--warehouse", warehouse, "--format", "csv", "SELECT count(*) AS n FROM soak.clicks").Output()
	if want := fmt.Sprintf("n\n%d\n", (epochs+warmUp)*rowsPerEpoch); err != nil || string(count) != want {
		return errors.Join(err, fmt.Errorf("the history has %q, not %q", count, want))
	}
	fmt.Printf("| Median over %d epochs | First tenth | Last tenth | Ratio |\n|---|--:|--:|--:|\n", epochs)
	for i, name := range figures {
		tenth := len(samples[i]) / 10
		first, last := median(samples[i][:tenth]), median(samples[i][len(samples[i])-tenth:])
		fmt.Printf("| %s | %.1f | %.1f | %.2f |\n", name, first, last, last/first)
		if last > allowed*first {
			err = errors.Join(err, errors.New(name+" kept growing"))
		}
	}
	return err
}

// drive sends the epochs, and samples each figure at every tenth.
func drive(input, metrics, warehouse string, epochs int) (samples [4][]float64, err error) {
	for range 300 {
		_, err = fetch(http.Get("http://" + metrics + "/healthz"))
		if err == nil {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	var before map[string]float64
	for epoch := 1; epoch <= epochs+warmUp && err == nil; epoch++ {
		var body strings.Builder
		for i := range rowsPerEpoch {
			fmt.Fprintf(&body, `{"ts":%d,"page":"/p/%d","cents":%d}`+"\n", 1735689600+epoch, i%20, epoch*i%997)
		}
		_, err = fetch(http.Post("http://"+input+"/", "application/x-ndjson", strings.NewReader(body.String())))
		if err != nil || epoch%10 != 0 {
			continue
		}
		var text string
		text, err = fetch(http.Get("http://" + metrics + "/metrics"))
		now := parseMetrics(text)
		if metadata, files := onDisk(warehouse); epoch > warmUp {
			commit := (now["serac_commit_seconds_sum"] - before["serac_commit_seconds_sum"]) /
				(now["serac_commit_seconds_count"] - before["serac_commit_seconds_count"])
			for i, value := range []float64{now["process_resident_memory_bytes"] / 1e6, commit * 1e3, metadata / 1e6, files} {
				samples[i] = append(samples[i], value)
			}
		}
		before = now
	}
	return samples, err
}

func fetch(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	err = errors.Join(err, response.Body.Close())
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

func parseMetrics(text string) map[string]float64 {
	values := map[string]float64{}
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) == 2 {
			name, _, _ := strings.Cut(fields[0], "{")
			values[name], _ = strconv.ParseFloat(fields[1], 64)
		}
	}
	return values
}

func onDisk(warehouse string) (metadataBytes, dataFiles float64) {
	_ = filepath.WalkDir(warehouse, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // maintenance has just removed it
		}
		if info, err := entry.Info(); err == nil && filepath.Base(filepath.Dir(path)) == "metadata" {
			metadataBytes += float64(info.Size())
		} else if strings.HasSuffix(path, ".parquet") {
			dataFiles++
		}
		return nil
	})
	return metadataBytes, dataFiles
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
