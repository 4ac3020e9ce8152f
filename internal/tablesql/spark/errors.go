package spark

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/spark-connect-go/spark/sparkerrors"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"serac/internal/session"
	"serac/internal/sql/syntax"
)

var (
	// place is how Spark says where in a statement a fault is. Lines count from 1, and characters from 0.
	place = regexp.MustCompile(`;? ?\(?line (\d+),? pos (\d+)\)?;?`)
	// trailer starts what follows the message: the statement again, its plan, or a stack trace.
	trailer = regexp.MustCompile(`\n\s*(== |at |'|\+- |JVM stacktrace|Driver stacktrace)|;\n| ?SQLSTATE: \w+`)
	// lostTask is what a failure on an executor is wrapped in.
	lostTask = regexp.MustCompile(`^Job aborted due to stage failure: .*? executor \w+\): `)
)

func (e *Engine) hide(message string) string {
	return session.Hide(message, append([]session.Property{{Shown: "TOKEN", Value: e.link.Token()}}, e.sent...))
}

// explain cuts an error of Spark's down to its cause. statement may be nil.
func (e *Engine) explain(ctx context.Context, err error, statement *syntax.Foreign) error {
	if _, fromSpark := status.FromError(err); err == nil || !fromSpark {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	failure := sparkerrors.FromRPCError(err)
	message := lostTask.ReplaceAllString(strings.TrimSpace(e.hide(failure.Message)), "")
	where := place.FindStringSubmatch(message)
	message = strings.TrimSpace(place.ReplaceAllString(trailer.Split(message, 2)[0], ""))
	switch {
	case failure.Code == codes.Unavailable:
		return fmt.Errorf("lost Spark at %s: %s; a change may have been committed, so look at the table's history before you repeat it",
			e.link.address(), message)
	case strings.Contains(message, "org.apache.iceberg.spark.SparkCatalog"):
		message += "; start Spark with Iceberg's runtime on its class path"
	case strings.Contains(message, "Failed to connect: jdbc:"), strings.Contains(message, "No suitable driver"):
		message += "; Spark needs the catalog's JDBC driver, and must reach the catalog at this address"
	case statement != nil && (strings.HasPrefix(failure.SqlState, "42") || strings.HasSuffix(failure.Reason, "AnalysisException")):
		return syntax.Errorf(locate(statement, where), "Spark: %s", message)
	}
	return fmt.Errorf("on Spark: %s", message)
}

func locate(statement *syntax.Foreign, where []string) syntax.Pos {
	at := statement.Pos
	if where == nil {
		return at
	}
	line, _ := strconv.Atoi(where[1]) // the pattern has checked both
	column, _ := strconv.Atoi(where[2])
	lines := strings.SplitAfter(statement.Text, "\n")
	if line < 1 || line > len(lines) {
		return at
	}
	characters := []rune(lines[line-1])
	at.Offset += len(strings.Join(lines[:line-1], "")) + len(string(characters[:min(column, len(characters))]))
	return at
}
