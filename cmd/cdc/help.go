package main

import (
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

// helpPage serves cdc and each command. A description is prose and then indented examples; help shows the examples first.
const helpPage = `{{.HelpName}}: {{.Usage}}

EXAMPLES:
{{examples .Description}}

{{prose .Description}}

USAGE:
   {{.HelpName}}{{if .VisibleCommands}} COMMAND{{end}} [options]{{if .ArgsUsage}} {{.ArgsUsage}}{{end}}
{{if .VisibleCommands}}{{range jobs .VisibleCommands}}
{{.Title}}:{{range .Commands}}
   {{printf "%-9s" .Name}}{{wrap .Usage 12}}{{end}}
{{end}}{{end}}
OPTIONS:{{range options .VisibleFlags}}
   {{if gt (len .Synopsis) 23}}{{.Synopsis}}{{"" | nindent 28}}{{else}}{{printf "%-25s" .Synopsis}}{{end}}{{wrap .Help 28}}{{end}}
`

// printHelp fits the flags to 80 columns.
func printHelp(out io.Writer, template string, command any) {
	cli.HelpPrinterCustom(out, template, command, map[string]any{
		"options":  manualOptions,
		"jobs":     groupByJob,
		"wrapAt":   func() int { return 80 },
		"examples": func(description string) string { return description[examplesAt(description)+len("\n\n"):] },
		"prose":    func(description string) string { return description[:examplesAt(description)] },
	})
}

func examplesAt(description string) int { return strings.Index(description, "\n\n  ") }

// job is a heading of cdc --help.
type job struct {
	Title    string
	Commands []*cli.Command
}

// groupByJob keeps the order of the commands. The library's own command, help, goes under the last heading.
func groupByJob(commands []*cli.Command) (jobs []job) {
	for _, command := range commands {
		if command.Category != "" && (jobs == nil || jobs[len(jobs)-1].Title != command.Category) {
			jobs = append(jobs, job{Title: command.Category})
		}
		last := &jobs[len(jobs)-1]
		last.Commands = append(last.Commands, command)
	}
	return jobs
}
