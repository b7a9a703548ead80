package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// newProgress returns a bar that redraws rarely unless it is on a terminal, so that logs stay short.
func newProgress(w io.Writer, description string, total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	redraw := 10 * time.Second
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		redraw = 100 * time.Millisecond
	}
	return progressbar.NewOptions64(total, append([]progressbar.Option{
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(description), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(30), progressbar.OptionThrottle(redraw),
		progressbar.OptionOnCompletion(func() { _, _ = io.WriteString(w, "\n") }),
	}, options...)...)
}
