package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"cdc/internal/console"
	"cdc/internal/fault"
)

// sole is a flag that refuses a second value: if the last one won, changes would be acknowledged that the first was to get.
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

// repeated only warns for most flags, since scripts override their own defaults that way.
// It does not quote the values, which may hold passwords.
func repeated(flag cli.Flag) error {
	message := "--" + flag.Names()[0] + " takes one value, and was given several"
	if known, ok := flag.(sole); ok {
		return fault.New(fault.Usage, "%s", message).Hint("%s", known.instead)
	}
	console.Warn(message + "; the last one counts")
	return nil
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
