package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// runIntoFile is runOnce for cdc --auto-ack > FILE, where batches are cut, rendered and written at once.
// The file is read to its end, so a batch that was acknowledged without being whole in it is missed by the next run.
func (p *pipeline) runIntoFile(ctx context.Context, flags string) error {
	path := filepath.Join(p.trial.dir, "output")
	written, err := os.Create(path)
	if err != nil {
		return err
	}
	defer written.Close()
	output, err := os.Open(path)
	if err != nil {
		return err
	}
	defer output.Close()

	// The run ends by itself, since the faults that wait for a consumer find none in it.
	flags += " --auto-ack --max-batches 100"
	cmd := exec.Command(p.trial.binary, slices.Concat(p.capture, strings.Fields(flags), p.trial.jobsFlag())...)
	cmd.Stdout = written
	reading := p.trial.ledger.beginRun()
	cdc, err := p.start(cmd)
	if err != nil {
		return err
	}
	defer cdc.kill()
	defer context.AfterFunc(ctx, cdc.kill)()
	p.cdc.Store(cdc)
	if err := p.consume(growingFile{output, cdc}, throughPipe, reading); err != nil {
		return err
	}
	p.trial.ledger.offer(reading.last)
	return p.judge(cdc)
}

// growingFile ends only once its writer has.
type growingFile struct {
	file   *os.File
	writer *process
}

func (g growingFile) Read(into []byte) (int, error) {
	for {
		if read, err := g.file.Read(into); !errors.Is(err, io.EOF) {
			return read, err
		}
		select {
		case <-g.writer.exited:
			return g.file.Read(into)
		case <-time.After(5 * time.Millisecond):
		}
	}
}
