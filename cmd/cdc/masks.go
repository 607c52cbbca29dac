package main

import (
	"github.com/urfave/cli/v2"

	"cdc/internal/mask"
)

func maskFlag(target *[]mask.Flag) cli.Flag {
	return &cli.StringSliceFlag{
		Name: "mask", KeepSpace: true,
		Usage: "hide a column by `TABLE.COLUMN=RULE`: hash (under CDC_MASK_KEY), null, keep:N or const:TEXT; it is remembered until the rule is none",
		Action: func(_ *cli.Context, values []string) (err error) {
			*target, err = mask.ParseFlags(values)
			return err
		},
	}
}
