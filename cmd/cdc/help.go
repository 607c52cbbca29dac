package main

import (
	"io"

	"github.com/urfave/cli/v2"
)

// helpPage serves cdc and each command. It puts the description last, so that help ends in its example.
const helpPage = `{{.HelpName}}: {{.Usage}}

USAGE:
   {{.HelpName}}{{if .VisibleCommands}} COMMAND{{end}} [options]{{if .ArgsUsage}} {{.ArgsUsage}}{{end}}
{{if .VisibleCommands}}
COMMANDS:{{range .VisibleCommands}}
   {{printf "%-9s" .Name}}{{wrap .Usage 12}}{{end}}
{{end}}
OPTIONS:{{range options .VisibleFlags}}
   {{if gt (len .Synopsis) 23}}{{.Synopsis}}{{"" | nindent 28}}{{else}}{{printf "%-25s" .Synopsis}}{{end}}{{wrap .Help 28}}{{end}}

{{.Description}}
`

// printHelp fits the flags to 80 columns.
func printHelp(out io.Writer, template string, command any) {
	cli.HelpPrinterCustom(out, template, command, map[string]any{"options": manualOptions, "wrapAt": func() int { return 80 }})
}
