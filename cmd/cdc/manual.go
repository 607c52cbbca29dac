package main

import (
	"embed"
	"fmt"
	"os"
	"regexp"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"

	"cdc/internal/fault"
)

// The library's own man page omits descriptions, and its bash and zsh completions run
// the half-typed command, so these are templates over the command tree.
//
//go:embed manual
var manualTemplates embed.FS

func manualCommand() *cli.Command {
	return &cli.Command{
		Name:      "manual",
		Usage:     "print the man page, or completions for a shell",
		ArgsUsage: "[man|bash|zsh|fish]",
		Description: `Prints the man page, or the completions for bash, zsh or fish. A .deb or an .rpm
of cdc installs them all.

  cdc manual | man -l -`,
		Action: func(c *cli.Context) error {
			name := "man"
			if c.Args().Present() {
				name = strings.ToLower(strings.Join(c.Args().Slice(), " "))
			}
			page := template.Must(template.New("").Funcs(manualFuncs).ParseFS(manualTemplates, "manual/*")).Lookup(name + ".tmpl")
			if page == nil {
				return fault.New(fault.Usage, "there is no manual for %q; want man, bash, zsh or fish", name).Hint("cdc manual bash")
			}
			return page.Execute(os.Stdout, c.App)
		},
	}
}

var manualFuncs = template.FuncMap{
	"options": manualOptions,
	"roff":    roff,
	"zsh":     strings.NewReplacer(`'`, `'\''`, `[`, `\[`, `]`, `\]`, `:`, `\:`).Replace,
	"fish":    strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace,
}

// manualOption is a flag as the templates need it.
type manualOption struct {
	Names      []string // without dashes
	TakesValue bool
	Usage      string
	// Synopsis and Help are the two columns of --help.
	Synopsis, Help string
}

func manualOptions(flags []cli.Flag) (options []manualOption) {
	for _, flag := range flags {
		if documented, ok := flag.(cli.DocGenerationFlag); ok {
			synopsis, help, _ := strings.Cut(flag.String(), "\t")
			synopsis, _, _ = strings.Cut(synopsis, " [ ") // the library says a repeatable flag twice
			usage := strings.ReplaceAll(documented.GetUsage(), "`", "")
			options = append(options, manualOption{flag.Names(), documented.TakesValue(), usage, synopsis, help})
		}
	}
	return options
}

// roff escapes text for a man page. An indented line is an example, and is not filled.
func roff(text string) string {
	text = strings.NewReplacer(`\`, `\e`, `-`, `\-`, `'`, `\(aq`, "`", `\(ga`).Replace(text)
	text = regexp.MustCompile(`[[:^ascii:]]`).ReplaceAllStringFunc(text, func(char string) string {
		return fmt.Sprintf(`\[u%04X]`, []rune(char)[0])
	})
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		switch {
		case line == "":
			lines[i] = ".PP"
		case line[0] == ' ':
			lines[i] = ".EX\n" + line + "\n.EE"
		case line[0] == '.':
			lines[i] = `\&` + line
		}
	}
	return strings.Join(lines, "\n")
}
