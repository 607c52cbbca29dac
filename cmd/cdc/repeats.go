package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"cdc/internal/console"
	"cdc/internal/fault"
)

// sole is a flag of one value that people try to repeat, with what to do instead.
type sole struct {
	*cli.StringFlag
	instead string
}

func soleFlag(name, usage string, target *string, instead string) cli.Flag {
	return sole{&cli.StringFlag{Name: name, Usage: usage, Value: *target, Destination: target}, instead}
}

// checkRepeats finds two different values for a flag that takes one, of which the library would keep the last in silence.
func checkRepeats(command *cli.Command, args []string) error {
	given := map[string]string{}
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		flag := findFlag(command, name)
		if flag == nil || !strings.HasPrefix(args[i], "-") {
			continue
		}
		if isSwitch(flag) {
			on, _ := strconv.ParseBool(value)
			value = strconv.FormatBool(on || !hasValue)
		} else if !hasValue && i+1 < len(args) {
			i++
			value = args[i]
		}
		name = flag.Names()[0]
		if earlier, seen := given[name]; seen && earlier != value && !isList(flag) {
			if err := repeated(flag); err != nil {
				return err
			}
		}
		given[name] = value
	}
	return nil
}

// repeated refuses a second name, since the first may be the table to capture or the place that changes were to reach.
// A second size, time or choice earns a warning: scripts override their own defaults that way.
// It does not quote the values, which may hold passwords.
func repeated(flag cli.Flag) error {
	instead := "give it once"
	switch known := flag.(type) {
	case sole:
		instead = known.instead
	case *cli.StringFlag:
	default:
		console.Warn("--" + flag.Names()[0] + " takes one value, and was given several; the last one counts")
		return nil
	}
	return fault.New(fault.Usage, "--%s takes one value, and was given several", flag.Names()[0]).Hint("%s", instead)
}

func findFlag(command *cli.Command, name string) cli.Flag {
	if index := slices.IndexFunc(command.Flags, func(flag cli.Flag) bool { return slices.Contains(flag.Names(), name) }); index >= 0 {
		return command.Flags[index]
	}
	return nil
}

func isSwitch(flag cli.Flag) bool {
	_, ok := flag.(*cli.BoolFlag)
	return ok
}

func isList(flag cli.Flag) bool {
	list, ok := flag.(cli.DocGenerationSliceFlag)
	return ok && list.IsSliceFlag()
}
