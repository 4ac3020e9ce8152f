package http_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	stored "serac/internal/input/position"
	"serac/internal/input/source"
	listening "serac/internal/input/source/http"
	. "serac/internal/input/source/sourcetest"
)

type listener struct {
	*Live
	t *testing.T
}

func listen(t *testing.T, from *source.Position, options ...string) *listener {
	t.Helper()
	l := OpenLive(t, NewSource(append([]string{"connector", "http", "listen", "127.0.0.1:0"}, options...)...), from)
	return &listener{l, t}
}

func (l *listener) url() string {
	_, url, _ := strings.Cut(l.Logged(), "listening on ")
	return url
}

// post sends in the background. Its answer is the status and the body.
func (l *listener) post(body string, headers ...string) <-chan string {
	request, err := http.NewRequest(http.MethodPost, l.url(), strings.NewReader(body))
	Must(l.t, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	answer := make(chan string, 1)
	go func() {
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			answer <- err.Error()
			return
		}
		text, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		answer <- fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(text)))
	}()
	return answer
}

func (l *listener) commit() *source.Position {
	position := l.Position()
	l.Committed()
	return position
}

func expectAnswer(t *testing.T, answer <-chan string, start string) {
	t.Helper()
	if got := <-answer; !strings.HasPrefix(got, start) {
		t.Fatalf("got the answer %s\nwant %s", got, start)
	}
}

func TestHTTPAnswersOnlyWhatIsCommitted(t *testing.T) {
	l := listen(t, nil)
	first := l.post("{\"id\":1}\n\nbad\n{\"id\":2}")
	l.Expect("http 1: 1|(null)", "http 3! bad", "http 4: 2|(null)")
	position := l.Position()
	second := l.post(`{"id":3}`)
	l.Expect("http 5: 3|(null)")
	l.Committed()
	expectAnswer(t, first, `200 {"accepted":2,"rejected":1,"first_reason":"line 3: \"bad\" is not`)
	Must(t, l.Close())
	expectAnswer(t, second, "503 ")

	l = listen(t, position)
	second = l.post(Compressions[".gz"](t, `{"id":3}`), "Content-Encoding", "gzip")
	l.Expect("http 5: 3|(null)")
	l.commit()
	expectAnswer(t, second, `200 {"accepted":1,"rejected":0}`)
	expectAnswer(t, l.post(""), `200 {"accepted":0,"rejected":0}`)
}

func TestHTTPRequestsShareABatchAndGetTheirOwnAnswers(t *testing.T) {
	l := listen(t, nil, "format", "csv")
	l.Pause([]string{"http"})
	var answers []<-chan string
	for i, body := range []string{"id,name\n0,z", "id,name\n1,a\n2,b", "name;id\r\nc;x\r\nd;4\r\n", "title\nid,name\n5,e\n"} {
		answers = append(answers, l.post(body))
		l.awaitAccepted(i + 1)
		l.await("the first batch", func(int, int) bool { return listening.Queued(l.Reader) == i })
	}
	if l.CaughtUp() {
		t.Error("caught up while paused with a backlog")
	}
	l.Stop()
	expectAnswer(t, l.post("id,name\n6,f"), "503 ")
	(<-l.Batches()).Done()
	b := <-l.Batches()
	if got, _ := Describe(b); !slices.Equal(got, []string{"http 4: 1|a", "http 5: 2|b", "http 7! c;x", "http 8: 4|d", "http 11: 5|e"}) {
		t.Fatalf("got %q", got)
	}
	b.Refuse(5, "too early")
	b.Refuse(7, b.Rejects[0].Reason)
	b.Done()
	if records, err := l.Rest(); records != nil || err != nil {
		t.Errorf("after Stop: %q, %v", records, err)
	}
	l.commit()
	Must(t, l.Close())
	expectAnswer(t, answers[1], `200 {"accepted":1,"rejected":1,"first_reason":"line 3: too early"}`)
	expectAnswer(t, answers[2], `200 {"accepted":1,"rejected":1,"first_reason":"line 2: id: `)
	expectAnswer(t, answers[3], `200 {"accepted":1,"rejected":0}`)
}

func TestHTTPIdempotencyKeys(t *testing.T) {
	const duplicate = `200 {"accepted":0,"rejected":0,"duplicate":true}`
	l := listen(t, nil)
	a := l.post(`{"id":1}`, "Idempotency-Key", "a")
	l.Expect("http 1: 1|(null)")
	again := l.post(`{"id":1}`, "Idempotency-Key", "a")
	position := l.commit()
	expectAnswer(t, a, `200 {"accepted":1`)
	expectAnswer(t, again, duplicate)
	b := l.post(`{"id":2}`, "Idempotency-Key", "b")
	l.Expect("http 2: 2|(null)")
	again = l.post(`{"id":2}`, "Idempotency-Key", "b")
	Must(t, l.Close())
	expectAnswer(t, b, "503 ")
	if got := <-again; strings.HasPrefix(got, "200") {
		t.Errorf("the repeat of a request that was never committed got %s", got)
	}

	// A full position forgets its oldest key, a, for the next.
	full := stored.Change{Set: stored.Entries{}}
	for i := int64(1); i < listening.KeptKeys; i++ {
		full.Set[i], _ = json.Marshal(fmt.Appendf(nil, "%*d", listening.KeySize, i))
	}
	position = position.With(full)
	l = listen(t, position)
	expectAnswer(t, l.post(`{"id":1}`, "Idempotency-Key", "a"), duplicate)
	for i, key := range []string{"b", "a"} {
		answer := l.post(`{"id":2}`, "Idempotency-Key", key)
		l.Expect(fmt.Sprintf("http %d: 2|(null)", i+2))
		if after := l.commit(); len(after.Entries()) != listening.KeptKeys || len(Spelled(after)) > 1000 {
			t.Errorf("the position has %d keys, and is %s", len(after.Entries()), Spelled(after))
		}
		expectAnswer(t, answer, `200 {"accepted":1`)
	}
}

func TestHTTPRefusals(t *testing.T) {
	gz := Compressions[".gz"]
	row, whole := `{"id":1}`, gz(t, strings.Repeat("{\"id\":1}\n", 1000))
	l := listen(t, nil, "token", "hidden")
	start := l.Position()
	expectAnswer(t, l.post(row), "401 ")
	expectAnswer(t, l.post(row, "Authorization", "Bearer hidden2"), "401 ")
	for want, bodies := range map[string][]string{
		"400 ": {whole[:len(whole)-4], "\x1f\x8b", "[\n{\"id\":1}\n"},
		"413 ": {strings.Repeat(gz(t, strings.Repeat(" ", 1<<20)), 65), strings.Repeat("\n", listening.MaxBodyLines+1)},
	} {
		for _, body := range bodies {
			expectAnswer(t, l.post(body, "Authorization", "Bearer hidden"), want)
		}
	}
	expectAnswer(t, l.post(row, "Authorization", "Bearer hidden", "Content-Encoding", "br"), "415 ")
	l.Expect()
	if !l.Position().Equal(start) {
		t.Errorf("the position moved to %s", Spelled(l.Position()))
	}
	l.await("memory to be given back", func(_, held int) bool { return held == 0 })

	l = listen(t, nil, "format", "csv")
	expectAnswer(t, l.post("id,title\n1,a"), `400 {"error":"the header lacks`)
	expectAnswer(t, l.post("id,name\n1,a", "Origin", "http://page.example"), "403 ")
	for head, want := range map[string]int{
		"GET / HTTP/1.1": 405, "POST /x HTTP/1.1": 404, fmt.Sprint("POST / HTTP/1.1\r\nContent-Length: ", listening.MaxBody+1): 413,
	} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(l.url(), "http://"))
		Must(t, err)
		_, err = io.WriteString(conn, head+"\r\nHost: h\r\n\r\n")
		Must(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		Must(t, err)
		if response.StatusCode != want {
			t.Errorf("%s: got %s", head, response.Status)
		}
		Must(t, conn.Close())
	}
	_, err := source.Open(t.Context(), NewSource("connector", "http", "listen", strings.TrimPrefix(l.url(), "http://")), nil)
	ExpectError(t, err, "cannot listen on 127.0.0.1:", "in use")
}

func TestHTTPIsFullWhileTheJobStalls(t *testing.T) {
	l := listen(t, nil)
	listening.LeaveRoom(l.Reader, 3<<10)
	first := l.post(`{"id":1}`)
	l.awaitAccepted(1)
	expectAnswer(t, l.post(`{"id":2}`), "429 ")
	l.Expect("http 1: 1|(null)")
	second := l.post(`{"id":2}`)
	l.Expect("http 2: 2|(null)")
	l.commit()
	expectAnswer(t, first, "200 ")
	expectAnswer(t, second, "200 ")
}

// await looks at what a caller cannot see: how far its request has come.
func (l *listener) await(what string, holds func(waiting, held int) bool) {
	l.t.Helper()
	for deadline := time.Now().Add(Patience); !holds(listening.Backlog(l.Reader)); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			l.t.Fatalf("waiting for %s", what)
		}
	}
}

func (l *listener) awaitAccepted(count int) {
	l.t.Helper()
	l.await("requests", func(waiting, _ int) bool { return waiting == count })
}

func TestADocumentsRecordsAreCounted(t *testing.T) {
	const text = `[{"id":1},{"id":300},` + "\n" + `{"id":2}]`
	l := listen(t, nil)
	expectAnswer(t, l.post(text[:len(text)-1]), "400 ")
	answer := l.post(text)
	l.Expect("http 1: 1|(null)", `http 2! {"id":300}`, "http 3: 2|(null)")
	l.commit()
	expectAnswer(t, answer, `200 {"accepted":2,"rejected":1,"first_reason":"record 2: id:`)
}

func TestAnAnswerCountsEveryPart(t *testing.T) {
	l := listener{Live: OpenLive(t, Wide(NewSource("connector", "http", "listen", "127.0.0.1:0")), nil), t: t}
	answer := l.post(strings.Repeat("{}\n", 1000) + "x\n")
	ExpectSmallParts(t, l, 1001)
	l.commit()
	expectAnswer(t, answer, `200 {"accepted":1000,"rejected":1,"first_reason":"line 1001:`)
}

func TestConformance(t *testing.T) {
	Conform(t, func(t *testing.T) Subject {
		return Subject{
			Config: func() source.Config { return NewSource("connector", "http", "listen", "127.0.0.1:0") },
			Send: func(to *Live, records ...string) {
				l := listener{to, t}
				waiting, _ := listening.Backlog(l.Reader)
				l.post(strings.Join(records, "\n"))
				l.awaitAccepted(waiting + 1)
			},
		}
	})
}

func TestHTTPCountsTheRecordsOfChanges(t *testing.T) {
	l := listen(t, nil, "format", "canal-json")
	answer := l.post(`{"type":"INSERT","data":[{"id":"1"},{"id":"2"},{"id":"3"}]}
{"type":"ALTER"}
{"type":"INSERT","data":[{"id":"4"},{"id":"5"},{"id":"x"}]}`)
	l.Until("the rows", func(got []string) bool { return len(got) == 6 })
	l.commit()
	expectAnswer(t, answer, `200 {"accepted":2,"rejected":1,"first_reason":"line 3: row 3: id`)
}
