package status

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"cdc/internal/capture"
	"cdc/internal/console"
)

// settingsAsFlags writes the settings as a command line would give them. The destination has a line of its own.
func settingsAsFlags(settings capture.Settings) string {
	var words []string
	for field, value := range reflect.ValueOf(settings).Fields() {
		flag := "--" + field.Tag.Get("flag")
		if value.IsZero() || flag == "--" || flag == "--to" || flag == "--to-driver" {
			continue
		}
		switch setting := reflect.Indirect(value).Interface().(type) {
		case bool:
			words = append(words, flag)
		case []string:
			if field.Name == "Allow" || field.Name == "Key" {
				setting = []string{strings.Join(setting, ",")}
			}
			for _, item := range setting {
				words = append(words, flag+"="+console.VisibleShellWord(item))
			}
		case capture.Duration:
			words = append(words, flag+"="+time.Duration(setting).String())
		case int64:
			words = append(words, flag+"="+strings.NewReplacer(".0 ", "", " ", "").Replace(console.Size(setting)))
		default:
			words = append(words, flag+"="+console.VisibleShellWord(fmt.Sprint(setting)))
		}
	}
	return strings.Join(words, " ")
}
