package main

import (
	"fmt"
	"strconv"

	"github.com/urfave/cli/v2"
)

// mostJobs keeps a slip of the finger from taking all of a server's connections.
const mostJobs = 32

// jobsFlag leaves zero for one job, which a capture then need not remember.
func jobsFlag(target *int) cli.Flag {
	flag := parsedFlag("jobs", "on PostgreSQL, read the tables of a copy over `N` connections at once", target, func(text string) (int, error) {
		jobs, err := strconv.Atoi(text)
		if err != nil || jobs < 1 || jobs > mostJobs {
			return 0, fmt.Errorf("want a whole number of at least 1 and at most %d", mostJobs)
		}
		if jobs == 1 {
			return 0, nil
		}
		return jobs, nil
	}, strconv.Itoa)
	flag.DefaultText = "1"
	return flag
}
