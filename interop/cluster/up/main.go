// Command up starts Kafka, Flink and Spark Connect on loopback, prints their
// addresses, and keeps them until it is interrupted. Arguments name a subset.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"serac/interop/servers"
)

var parts = map[string]func(testing.TB){
	"kafka": func(t testing.TB) { fmt.Println("KAFKA=" + servers.Kafka(t).Address) },
	"spark": func(t testing.TB) { fmt.Println("SPARK=" + servers.SparkConnect(t)) },
	"flink": func(t testing.TB) {
		f := servers.Flink(t, servers.FlinkOptions{Slots: 2, FullSpeed: true})
		fmt.Printf("GATEWAY=%s\nJOBMANAGER=%s\nFLINK_PIDS='%s'\n", f.GatewayURL, f.JobManagerURL, strings.Trim(fmt.Sprint(f.PIDs()), "[]"))
	},
}

func main() {
	if err := up(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func up(names []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var owner servers.Owner
	defer owner.Close()
	if len(names) == 0 {
		names = []string{"kafka", "flink", "spark"}
	}
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("there is no part %s; name kafka, flink or spark", name)
		}
		if err := owner.Do(parts[name]); err != nil {
			return err
		}
	}
	fmt.Fprintln(os.Stderr, "ready; stop with Ctrl-C")
	<-ctx.Done()
	return nil
}
