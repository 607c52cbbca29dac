package main

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"cdc/internal/console"
	"cdc/internal/fault"
)

func newApp() *cli.App {
	cli.HelpPrinter = printHelp
	app := &cli.App{
		Name:  "cdc",
		Usage: "change data capture as a Unix tool",
		Description: `cdc shows a database's changes, keeps copies with them, and hands them to other
programs as JSON lines, again and again until they are acknowledged.

  cdc watch --dsn postgres://app@db/shop
  cdc sync --dsn postgres://app@db/shop --to file:shop.db -c shop --setup
  cdc listen --dsn postgres://app@db/shop -c orders --setup --format rows --exec ./load`,
		Version:                   version(),
		CustomAppHelpTemplate:     helpPage,
		Flags:                     logFlags(),
		Action:                    unknownCommand,
		OnUsageError:              usageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // the library would exit with statuses of its own
		DisableSliceFlagSeparator: true,
		EnableBashCompletion:      true,
	}
	app.Commands = slices.Concat(
		forJob("SEE WHAT IS CHANGING", watchCommand(), inspectCommand(), peekCommand(), logCommand()),
		forJob("KEEP A COPY", syncCommand(), verifyCommand(), snapshotCommand()),
		forJob("FEED A PROGRAM", listenCommand(), pollCommand(), readCommand(), ackCommand()),
		forJob("FEED ANOTHER SYSTEM", applyCommand(), publishCommand(), exportCommand()),
		forJob("LOOK AFTER CAPTURES", statusCommand(), resetCommand(), dropCommand()),
		forJob("LEARN MORE", manualCommand()),
	)
	for _, command := range app.Commands {
		command.Flags = append(command.Flags, logFlags()...)
		command.OnUsageError = usageError
		command.HideHelpCommand = true
		command.Before = prepare
		command.CustomHelpTemplate = helpPage
	}
	return app
}

func forJob(title string, commands ...*cli.Command) []*cli.Command {
	for _, command := range commands {
		command.Category = title
	}
	return commands
}

func logFlags() []cli.Flag {
	return []cli.Flag{
		choiceFlag("log-format", "write messages on standard error as `FORMAT`: text or json", new("text"), "text", "json"),
		&cli.BoolFlag{Name: "verbose", Usage: "say more on standard error", DisableDefaultText: true},
	}
}

// prepare runs before every command. The log flags may stand before its name or after it.
func prepare(c *cli.Context) error {
	var asJSON, verbose bool
	for _, level := range slices.Backward(c.Lineage()) {
		if level.Command != nil && level.IsSet("log-format") {
			asJSON = level.String("log-format") == "json"
		}
		if level.Command != nil && level.IsSet("verbose") {
			verbose = level.Bool("verbose")
		}
	}
	console.SetUp(asJSON, verbose)
	if c.Command.ArgsUsage == "" && c.Args().Present() {
		return fault.New(fault.Usage, "%s takes no arguments, but got %s", c.Command.Name, shown(c.Args().First())).Hint("%s --help", c.Command.HelpName)
	}
	return checkRepeats(c.Command, os.Args[1:])
}

func usageError(c *cli.Context, err error, _ bool) error {
	message := strings.NewReplacer("flag provided but not defined: -", "unknown flag --", "for flag -", "for --", "an argument: -", "a value: --").Replace(err.Error())
	return fault.New(fault.Usage, "%s", message).Hint("%s --help", c.Command.HelpName)
}

func unknownCommand(c *cli.Context) error {
	if !c.Args().Present() {
		return fault.New(fault.Usage, "no command given").Hint("cdc --help")
	}
	return fault.New(fault.Usage, "unknown command %s", shown(c.Args().First())).Hint("cdc --help")
}

// shown quotes a stray argument, unless it could be a DSN with a password in it.
func shown(argument string) string {
	if strings.ContainsAny(argument, "@=") {
		return "(what may be a DSN, which belongs after --dsn)"
	}
	return strconv.Quote(argument)
}

// flagsFirst moves a command's arguments behind its flags, since the library takes all that follows an argument for arguments.
func flagsFirst(app *cli.App, args []string) []string {
	start := slices.IndexFunc(args[1:], func(arg string) bool { return app.Command(arg) != nil }) + 2
	if start == 1 || slices.Contains(args, "--") || slices.Contains(args, "--generate-bash-completion") {
		return args
	}
	command := app.Command(args[start-1])
	ordered := slices.Clone(args[:start])
	var arguments []string
	for i := start; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") || args[i] == "-" {
			arguments = append(arguments, args[i])
			continue
		}
		ordered = append(ordered, args[i])
		if takesValue(command, strings.TrimLeft(args[i], "-")) {
			if i++; i == len(args) {
				return ordered // the library reports the missing value
			}
			ordered = append(ordered, args[i])
		}
	}
	return append(ordered, arguments...)
}

func takesValue(command *cli.Command, name string) bool {
	flag := findFlag(command, name)
	return flag != nil && !isSwitch(flag)
}
