package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"cdc/internal/cdctest"
	"cdc/internal/dbtest"
	"cdc/internal/dbtest/child"
)

// bench is the state that the benchmarks of one run share.
type bench struct {
	scale  float64
	runs   int
	binary string

	dir     string // the working directory of every command
	env     []string
	sources map[load]*source

	mu       sync.Mutex
	cleanups []func()
}

func (b *bench) setUp() {
	must(dbtest.SystemProgram("time", "time"))
	b.dir = must(os.MkdirTemp("", "cdc-bench-"))
	b.atExit(func() { _ = os.RemoveAll(b.dir) })
	if b.binary == "" {
		b.binary = must(cdctest.Build(b.dir))
	}
	postgresBin := filepath.Dir(must(dbtest.PostgresProgram("pg_recvlogical")))
	b.env = append(cdctest.Environ(b.binary, b.dir), "PATH="+postgresBin+":"+os.Getenv("PATH"), "LC_ALL=C.UTF-8")
	b.use(must(filepath.Abs(b.binary)))
	b.sources = map[load]*source{}
	fmt.Printf("%s, %s, %d cores, scale %g, median of %d.\n",
		b.output(b.binary, "--version"), b.output(filepath.Join(postgresBin, "postgres"), "--version"), runtime.NumCPU(), b.scale, b.runs)
}

// use makes binary the cdc of every later command.
func (b *bench) use(binary string) {
	b.binary = binary
	b.env = slices.DeleteFunc(b.env, func(variable string) bool { return strings.HasPrefix(variable, "CDC=") })
	b.env = append(b.env, "CDC="+binary)
}

func (b *bench) atExit(cleanup func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cleanups = append(b.cleanups, cleanup)
}

func (b *bench) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
	b.cleanups = nil
}

func (b *bench) scaled(n int) int { return max(1, int(float64(n)*b.scale)) }

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) removeCaptures() { check(os.RemoveAll(b.path("captures"))) }

func (b *bench) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = b.dir, b.env
	return cmd
}

// output runs a program to its end and returns its trimmed standard output.
func (b *bench) output(program string, args ...string) string {
	var stderr bytes.Buffer
	cmd := b.command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		failf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (b *bench) cdc(args ...string) string { return b.output(b.binary, args...) }

// sample is the cost of one command line.
type sample struct {
	took time.Duration
	peak int64         // resident bytes, summed over the line's cdc processes
	cpu  time.Duration // summed likewise
}

// then is the cost of one command line after another.
func (s sample) then(next sample) sample {
	return sample{took: s.took + next.took, peak: max(s.peak, next.peak), cpu: s.cpu + next.cpu}
}

// summarize gives the median times and the highest peak.
func summarize(samples []sample) (summary sample) {
	var took, cpu []time.Duration
	for _, s := range samples {
		took, cpu = append(took, s.took), append(cpu, s.cpu)
		summary.peak = max(summary.peak, s.peak)
	}
	summary.took, summary.cpu = percentile(took, 50), percentile(cpu, 50)
	return summary
}

// A child's own rusage starts from its parent's size, so GNU time, which is tiny, stands between.
const prelude = `cdc() { command time --quiet --append --output=peaks --format='%M %U %S' "$CDC" "$@"; }; `

// shell runs and measures a command line.
func (b *bench) shell(format string, args ...any) (s sample) {
	check(os.WriteFile(b.path("peaks"), nil, 0o600))
	start := time.Now()
	b.output("bash", "-eo", "pipefail", "-c", prelude+fmt.Sprintf(format, args...))
	s.took = time.Since(start)
	for line := range strings.Lines(string(must(os.ReadFile(b.path("peaks"))))) {
		var kib int64
		var user, system float64
		must(fmt.Sscan(line, &kib, &user, &system))
		s.peak += kib << 10
		s.cpu += time.Duration((user + system) * float64(time.Second))
	}
	return s
}

// toFile measures a command line that writes to a file, where marker must then occur want times.
func (b *bench) toFile(want int, marker, format string, args ...any) sample {
	syscall.Sync() // the last command's dirty pages are not this one's cost
	s := b.shell(format+" > out", args...)
	if got := count(b.path("out"), marker); got != want {
		failf("%s: %d rows, want %d", fmt.Sprintf(format, args...), got, want)
	}
	check(os.Remove(b.path("out")))
	return s
}

// eventMarker occurs once an event in both of cdc's formats.
const eventMarker = `"EventId":`

func count(path, marker string) (n int) {
	file := must(os.Open(path))
	defer file.Close()
	buffer := make([]byte, 1<<20)
	for kept := 0; ; {
		read, err := file.Read(buffer[kept:])
		if err == io.EOF {
			return n
		}
		check(err)
		chunk := buffer[:kept+read]
		n += bytes.Count(chunk, []byte(marker))
		kept = copy(buffer, chunk[max(0, len(chunk)-len(marker)+1):])
	}
}

// trial measures one run of something.
type trial func() sample

// inTurns returns each trial's median time and highest peak over -runs rounds. Taking turns keeps a drift in the machine's speed out of the ratios.
func (b *bench) inTurns(trials ...trial) []sample {
	samples, results := make([][]sample, len(trials)), make([]sample, len(trials))
	for range b.runs {
		for i, measure := range trials {
			samples[i] = append(samples[i], measure())
			results[i] = summarize(samples[i])
		}
	}
	return results
}

func (b *bench) repeat(measure trial) sample { return b.inTurns(measure)[0] }

// typical returns the median of many runs of something short.
func typical(measure func() time.Duration) time.Duration {
	times := make([]time.Duration, 11)
	for i := range times {
		times[i] = measure()
	}
	return percentile(times, 50)
}

// typicalRun times cdc itself, with no shell around it. Its output must hold marker want times.
func (b *bench) typicalRun(want int, marker string, args ...string) time.Duration {
	return typical(func() time.Duration {
		start := time.Now()
		out := b.cdc(args...)
		took := time.Since(start)
		if got := strings.Count(out, marker); got != want {
			failf("cdc %q printed %s %d times, want %d", args, marker, got, want)
		}
		return took
	})
}

func percentile(times []time.Duration, p int) time.Duration {
	slices.Sort(times)
	return times[len(times)*p/100]
}

// follower is a command in the background whose output is read line by line.
type follower struct {
	pid    int
	lines  *bufio.Reader
	pipe   *os.File
	stderr bytes.Buffer
	exited chan struct{}
}

func (b *bench) follow(program string, args ...string) *follower {
	reader, writer, err := os.Pipe()
	check(err)
	defer writer.Close()
	f := &follower{lines: bufio.NewReaderSize(reader, 1<<20), pipe: reader}
	cmd := b.command(program, args...)
	cmd.Stdout, cmd.Stderr = writer, &f.stderr
	f.exited = must(child.Start(cmd))
	f.pid = cmd.Process.Pid
	return f
}

func (f *follower) line() string {
	check(f.pipe.SetReadDeadline(time.Now().Add(cdctest.Patience)))
	line, err := f.lines.ReadString('\n')
	if err != nil {
		f.stop()
		failf("reading a line: %w\n%s", err, &f.stderr)
	}
	return line
}

func (f *follower) stop() {
	select {
	case <-f.exited:
	default:
		_ = syscall.Kill(-f.pid, syscall.SIGKILL)
		<-f.exited
	}
	_ = f.pipe.Close()
}

func await(what string, limit time.Duration, condition func() bool) {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			failf("timed out waiting until %s", what)
		}
	}
}
